"""The faults of a parsed Dag."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

from airflow_blocked.core import values
from airflow_blocked.operators.gate import GateOperator
from airflow_blocked.operators.policy import policy_of
from airflow_blocked.plans import checking, reading
from airflow_blocked.plans.faults import Fault, Hints
from airflow_blocked.plans.lint import keys, reads, timing
from airflow_blocked.plans.node_operator import PlanNodeOperator
from airflow_blocked.plans.stages import CheckPlanOperator, PlanResultsOperator
from airflow_blocked.provider import tasks
from airflow_blocked.runtime import calling, inversion
from airflow_blocked.runtime.node import Node


def faults_of(dag: DAG, now: datetime) -> Iterator[Fault]:
    hints, environment = Hints(), dag.get_template_env()
    for task in dag.tasks:
        policy, fields = policy_of(task), tasks.fields_of(task)
        if policy:
            yield from _timing(task, policy.node, now)
        if isinstance(task, PlanNodeOperator):
            yield from _of_plan_node(task, hints)
            continue
        yield from _own_sensor(task, hints)
        predicates = [policy and policy.node.settings.ready, fields.get("until")]
        for predicate in filter(callable, predicates):
            yield from _of_predicate(task, predicate, hints)
        named = [source for code in _code_of(task, fields) for source in reads.in_function(code, dag.dag_id)]
        templates = [fields.get(name) for name in task.template_fields]
        yield from _of_reads(task, [*named, *reads.in_template(templates, dag.dag_id, environment)], hints)
        for code in _code_of(task, fields):
            yield from _of_keys(task, code)


def _class_of(task: Any) -> type:
    return task.operator_class if task.is_mapped else type(task)


def _code_of(task: Any, fields: dict[str, Any]) -> list[Any]:
    bases = _class_of(task).__mro__
    own = [vars(base).get("execute") for base in bases if not base.__module__.startswith("airflow.")]
    return [fields.get("python_callable") or getattr(task, "python_callable", None), *own]


def _timing(task: Any, node: Node, now: datetime) -> Iterator[Fault]:
    if isinstance(task, PlanNodeOperator):
        call = task.planned
        yield from timing.of_plan_node(node, call.node, call.heading.asks(), now)
        return
    if isinstance(task, CheckPlanOperator):
        if isinstance(task.plan, dict) and (policy := policy_of(task.dag.get_task(task.runner.nodes_id))):
            plan = checking.check(reading.Document(task.plan), None)
            for spec in plan.nodes:
                yield from timing.of_plan_node(policy.node, spec, plan.heading.asks(), now)
    elif not isinstance(task, PlanResultsOperator):
        yield from timing.retries(task.task_id, node, task.retry_delay, exempt=task.is_teardown)
    if isinstance(task, GateOperator) and isinstance(task.until, timedelta):
        yield from timing.fixed_wait(task.task_id, node, task.until, exempt=task.is_teardown)


def _of_plan_node(task: PlanNodeOperator, hints: Hints) -> Iterator[Fault]:
    spec = task.planned.node
    yield from _of_reads(task, list(reads.in_function(task.toolbox.tools[spec.tool], task.dag_id)), hints)
    yield from _of_keys(task, task.toolbox.tools[spec.tool])
    if spec.ready:
        yield from _of_predicate(task, task.toolbox.tools[spec.ready.tool], hints)


def _of_keys(task: Any, code: Any) -> Iterator[Fault]:
    for effect, source in keys.unstable_in(code, _class_of(task)):
        text = (
            f"The key of effect {effect} comes from {source}, so a task that runs again would not know that "
            "it has made the change. Make that value in a @step, and pass it to the effect."
        )
        yield Fault("unstable_key", task.task_id, text)


def _of_predicate(task: Any, predicate: Any, hints: Hints) -> Iterator[Fault]:
    if reads.is_never_true(predicate):
        yield Fault("endless_wait", task.task_id, f"{calling.name_of(predicate)} never returns true.")
    yield from _of_reads(task, list(reads.in_function(predicate, task.dag_id)), hints, polls=True)


def _of_reads(task: Any, sources: list[str], hints: Hints, *, polls: bool = False) -> Iterator[Fault]:
    polls = polls or inversion.polls_in_body(task)
    for source in dict.fromkeys(sources):
        if source not in task.dag.task_dict:
            hint = hints(source, task.dag.task_dict, "tasks")
            yield Fault(
                "unknown_node",
                task.task_id,
                f"It reads the output of {source!r}, and there is no such task. {hint}",
            )
        elif problem := inversion.problem(task, source, polls=polls):
            yield Fault("endless_wait" if polls else "dependency_inversion", task.task_id, f"It {problem}")


def _own_sensor(task: Any, hints: Hints) -> Iterator[Fault]:
    """An ``ExternalTaskSensor`` on its own run."""
    if not isinstance(task, ExternalTaskSensor) or task.external_dag_id != task.dag_id:
        return
    if task.execution_delta or task.execution_date_fn or task.external_task_group_id:
        return
    awaited = values.several(task.external_task_ids)
    later = {task.task_id, *task.get_flat_relative_ids(upstream=False)}
    if not awaited:
        yield Fault(
            "endless_wait", task.task_id, "It waits for its own run, which cannot end before it does."
        )
    for name in awaited:
        if name in later:
            yield Fault(
                "endless_wait", task.task_id, f"It waits for {name!r}, which cannot end before it does."
            )
        elif name not in task.dag.task_dict and "{{" not in name:
            hint = hints(name, task.dag.task_dict, "tasks")
            yield Fault(
                "endless_wait", task.task_id, f"It waits for {name!r}, and there is no such task. {hint}"
            )
