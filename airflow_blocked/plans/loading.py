"""A plan as a Dag, at parse time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from airflow.sdk import DAG

from airflow_blocked.core.escalation import Escalation
from airflow_blocked.plans import checking, reading, sources
from airflow_blocked.plans.faults import refusal
from airflow_blocked.plans.node_operator import Call, PlanNodeOperator
from airflow_blocked.plans.sources import Source
from airflow_blocked.plans.toolbox import Dependencies, Toolbox, Tools
from airflow_blocked.provider.tasks import link
from airflow_blocked.runtime.durable.answers import Approver


def load_plan(
    source: Source,
    tools: Tools,
    *,
    dependencies: Dependencies = (),
    escalations: Mapping[str, Escalation] | None = None,
    approvers: Approver | Iterable[Approver] | None = None,
    **dag_arguments: Any,
) -> DAG:
    """
    Make a Dag with one guarded task for each node of a plan. ``Plan(...).apply`` sets limits on it.

    :param source: The path of a JSON or YAML file, or a mapping.
    :param tools: The functions that a node may call: by name, or as a list.
    :param dependencies: Those that a node may name in ``needs``.
    :param escalations: Those that a node may name, by name.
    :param approvers: Who may answer a node's ``approval``. By default, anyone whom Airflow lets.
    :param dag_arguments: For ``DAG``. The ``dag_id`` defaults to the plan's id, then to the file's name.
    :raises PlanError: a ``ValueError`` that lists every fault.
    """
    toolbox = Toolbox(tools, dependencies, escalations, approvers)
    plan, path = checking.check(sources.read(source), toolbox), sources.path_of(source)
    dag_id = dag_arguments.pop("dag_id", None) or plan.heading.id or (path and path.stem)
    if not dag_id:
        raise refusal("invalid", "id is missing. Give the plan one, or give load_plan a dag_id.")
    with DAG(dag_id, **{"description": plan.heading.description, **dag_arguments}) as dag:
        tasks: dict[str, PlanNodeOperator] = {}
        for node in plan.nodes:
            task = tasks[node.id] = PlanNodeOperator(
                task_id=node.id,
                call=Call.text(node, plan.heading),
                toolbox=toolbox,
                doc=node.description,
                do_xcom_push=True,
            )
            for parent in plan.parents[node.id]:
                link(tasks[parent], task)
    return dag


def check_plan(
    plan: object,
    tools: Tools,
    *,
    dependencies: Dependencies = (),
    escalations: Mapping[str, Escalation] | None = None,
) -> dict[str, Any]:
    """
    Check a mapping, or JSON or YAML text such as a model's reply, and return it as plain data.

    :raises PlanError: a ``ValueError`` that lists every fault.
    """
    return checking.check(reading.read_value(plan), Toolbox(tools, dependencies, escalations)).as_data()
