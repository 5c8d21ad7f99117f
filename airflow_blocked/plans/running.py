"""A plan as tasks, at run time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from airflow.sdk import TaskGroup, XComArg

from airflow_blocked.core import values
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.plans import sources
from airflow_blocked.plans.node_operator import PlanNodeOperator
from airflow_blocked.plans.replanning import Replan
from airflow_blocked.plans.sources import Source
from airflow_blocked.plans.stages import CheckPlanOperator, PlanResultsOperator, Runner
from airflow_blocked.plans.toolbox import Dependencies, Toolbox, Tools
from airflow_blocked.provider import tasks
from airflow_blocked.provider.outputs import GroupOutput
from airflow_blocked.runtime.durable.answers import Approver


def run_plan(
    spec: XComArg | Source,
    tools: Tools,
    *,
    replan: Replan | None = None,
    dependencies: Dependencies = (),
    escalations: Mapping[str, Escalation] | None = None,
    approvers: Approver | Iterable[Approver] | None = None,
    group_id: str = "plan",
    **node_arguments: Any,
) -> XComArg:
    """
    Run a plan's nodes as the instances of a mapped task. Call it in a Dag.

    ``tools``, ``dependencies``, ``escalations`` and ``approvers`` are as for ``load_plan``.

    :param spec: The output of the task that makes the plan, as a mapping or as JSON or YAML text.
        A mapping or a file's path will also do.
    :param replan: Given a ``Setback`` when a node has failed for good or a plan has faults. It returns
        a whole new plan, or ``None`` to give up. It runs in a guarded task.
    :param group_id: The task group, which holds the tasks ``check``, ``node`` and ``results``.
    :param node_arguments: Node settings and operator arguments for every node, such as ``retry`` or
        ``pool``. A plan cannot loosen them.
    :return: The results by node id. ``>>`` puts a task before or after the whole plan.
    """
    if callable(spec):
        raise TypeError("run_plan takes a task's output. Call the task, as in run_plan(planner(), tools).")
    toolbox = Toolbox(tools, dependencies, escalations, approvers)
    with TaskGroup(group_id, add_suffix_on_collision=True) as group:
        if next(group.iter_mapped_task_groups(), None):
            raise ValueError("run_plan maps its nodes, so it cannot be in a mapped task group.")
        runner = Runner(
            toolbox, values.function("replan", replan), group.child_id("check"), group.child_id("node")
        )
        plan = spec if isinstance(spec, XComArg) else runner.check(sources.read(spec)).as_data()
        check = CheckPlanOperator(task_id="check", plan=plan, runner=runner, do_xcom_push=True)
        nodes = PlanNodeOperator.partial(
            task_id="node",
            toolbox=toolbox,
            map_index_template="{{ task.planned.node.id }}",
            do_xcom_push=True,
            **node_arguments,
        ).expand(call=check.output)
        tasks.heed_holds(nodes)
        # With any other rule, Airflow would wait for the instances that a shorter plan has removed.
        results = PlanResultsOperator(
            task_id="results", runner=runner, trigger_rule="all_done", do_xcom_push=True
        )
        nodes >> results
    return GroupOutput(results, first=check)
