"""The tasks before and after the nodes of a ``run_plan``."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from airflow.sdk import XComArg, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_blocked.core.checkpoint import Checkpoint
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.layout import Slot
from airflow_blocked.core.protocol import Endings, LayOut, Survey
from airflow_blocked.operators.guard import Guard
from airflow_blocked.operators.policy import install, policy_of
from airflow_blocked.plans import carried, checking, reading, replanning
from airflow_blocked.plans.checking import SoundPlan
from airflow_blocked.plans.faults import Fault, PlanError
from airflow_blocked.plans.node_operator import Call
from airflow_blocked.plans.replanning import Replan, Setback
from airflow_blocked.plans.settings import RunningNode
from airflow_blocked.plans.spec import MAX_NODES, NodeSpec
from airflow_blocked.plans.toolbox import Toolbox
from airflow_blocked.provider import tasks, xcoms
from airflow_blocked.runtime import launches

#: The XCom of the check task that holds the plan that runs, as JSON text.
PLAN_KEY = "plan"


@dataclass(frozen=True, eq=False)
class Runner:
    """What the tasks of one ``run_plan`` share."""

    toolbox: Toolbox
    replan: Replan | None
    check_id: str
    nodes_id: str

    def check(self, document: reading.Document) -> SoundPlan:
        most = min(MAX_NODES, conf.getint("core", "max_map_length", fallback=1024))
        plan, faults = checking.examine(document, self.toolbox, most)
        if plan.heading.fail_fast and self.replan:
            faults.append(Fault("invalid", None, "fail_fast would stop the replanning too. Leave it out."))
        if faults:
            raise PlanError(faults)
        return plan

    def check_value(self, value: object) -> SoundPlan:
        return self.check(reading.read_value(value))

    def __deepcopy__(self, memo: object) -> Runner:
        return self


@contextmanager
def _failing_on_faults() -> Iterator[None]:
    try:
        yield
    except PlanError as error:
        raise AirflowFailException(str(error)) from None


def _survey(task_id: str, *, in_full: bool = False) -> Endings:
    endings = launches.require("run_plan").client.ask(Survey(task_id, in_full))
    assert isinstance(endings, Endings)
    return endings


class CheckPlanOperator(Guard):
    """Checks the plan, and has the ledger lay its nodes out. No template field holds the plan."""

    custom_operator_name = "Check plan"

    def __init__(self, *, plan: XComArg | dict[str, Any], runner: Runner, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan
        self.runner = runner
        if isinstance(plan, XComArg):
            self.set_upstream(plan)

    def execute(self, context: Any) -> list[str]:
        earlier = carried.read(self.runner.nodes_id)
        given = earlier.plan or self.plan
        if isinstance(given, XComArg):
            with xcoms.mappings_as_written():
                given = given.resolve(context)
        with _failing_on_faults():
            plan = self._sound(given)
        index = {node.id: position for position, node in enumerate(plan.nodes)}
        calls, slots = [], []
        for node, signature in zip(plan.nodes, carried.signatures(plan).values(), strict=True):
            parents = {parent: index[parent] for parent in plan.parents[node.id]}
            slots.append(Slot(node.id, tuple(parents.values())))
            if signature in earlier.finished:
                # It only repeats its result, so nothing that it once waited for applies.
                bare = NodeSpec(id=node.id, tool=node.tool)
                calls.append(Call.text(bare, plan.heading, parents={}, finished_as=signature))
            else:
                calls.append(Call.text(node, plan.heading, parents=parents))
        context["ti"].xcom_push(PLAN_KEY, json.dumps(plan.as_data()))
        launches.require("run_plan").client.ask(
            LayOut(self.runner.nodes_id, tuple(slots), fingerprint(calls))
        )
        return calls

    def _sound(self, given: object) -> SoundPlan:
        runner = self.runner
        try:
            return runner.check_value(given)
        except PlanError as error:
            if runner.replan is None:
                raise
            self.log.warning("Asking replan for another. %s", error)
            generation = _survey(runner.nodes_id).generation
            setback = Setback(plan=given, generation=generation, faults=list(map(str, error.faults)))
            if repaired := replanning.propose(runner.replan, setback, runner.check_value):
                return repaired
            raise


class PlanResultsOperator(Guard):
    """Returns the nodes' results by id. If one has failed, it starts the next generation or fails."""

    custom_operator_name = "Plan results"

    def __init__(self, *, runner: Runner, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.runner = runner

    def render_template_fields(self, context: Any, jinja_env: Any = None) -> None:
        if policy := policy_of(self):
            install(vars(self), RunningNode.of(policy.node, keeps=self._tasks_that_stand()))
        super().render_template_fields(context, jinja_env)

    def _tasks_that_stand(self) -> tuple[str, ...]:
        """The planner and those before it. To run them again would make a plan only to drop it."""
        before = self.dag.get_task(self.runner.check_id).get_flat_relatives(upstream=True)
        again: set[str] = set()
        for task in before:
            is_many = (
                task.is_mapped or task.get_closest_mapped_task_group() or tasks.loop_around(task.task_group)
            )
            if is_many or task.is_setup or task.is_teardown or isinstance(task, CheckPlanOperator):
                again |= {task.task_id, *task.get_flat_relative_ids(upstream=False)}
        return tuple(sorted({task.task_id for task in before} - again))

    def execute(self, context: Any) -> dict[str, Any]:
        ti, runner = context["ti"], self.runner
        plan = self._plan(ti)
        survey = _survey(runner.nodes_id, in_full=runner.replan is not None)
        endings = {node.id: survey.by_index[index] for index, node in enumerate(plan.nodes)}
        results = {
            name: ti.xcom_pull(task_ids=runner.nodes_id, map_indexes=index)
            for index, (name, ending) in enumerate(endings.items())
            if ending.state == "success"
        }
        failures = {name: e.note or "Failed." for name, e in endings.items() if e.state == "failed"}
        not_run = [name for name, ending in endings.items() if ending.state == "upstream_failed"]
        if not failures and not not_run:
            return results
        if runner.replan:
            setback = Setback(
                plan=plan.as_data(),
                generation=survey.generation,
                results=results,
                failures=failures,
                checkpoints={n: Checkpoint(**e.checkpoint) for n, e in endings.items() if e.checkpoint},
                not_run=not_run,
            )
            self._replan(runner.replan, setback, plan)
        raise AirflowFailException(
            " ".join(f"Node {name}: {note}" for name, note in failures.items())
            or f"Not run: {', '.join(not_run)}."
        )

    def _plan(self, ti: Any) -> SoundPlan:
        check_id = self.runner.check_id
        state = ti.get_task_states(ti.dag_id, task_ids=[check_id], run_ids=[ti.run_id])[ti.run_id][check_id]
        if state == "skipped":
            raise AirflowSkipException(f"{check_id} was skipped.")
        text = ti.xcom_pull(task_ids=check_id, key=PLAN_KEY, map_indexes=-1) if state == "success" else None
        if text is None:
            raise AirflowFailException(f"No plan has run: see {check_id}, and the tasks before it.")
        return checking.check(reading.Document(json.loads(text)), None)

    def _replan(self, replan: Replan, setback: Setback, failed: SoundPlan) -> None:
        """Returns only if there is no new plan."""
        signatures, nodes_id = carried.signatures(failed), self.runner.nodes_id
        finished = {signatures[name]: copy.deepcopy(result) for name, result in setback.results.items()}
        with _failing_on_faults():
            better = replanning.propose(replan, setback, self.runner.check_value)
        if better:
            so_far = {**carried.read(nodes_id).finished, **finished}
            carried.continue_with(nodes_id, carried.Carried(better.as_data(), so_far))
