"""What a replan hands to the next generation."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.plans.checking import SoundPlan
from airflow_blocked.runtime.durable import state


class Carried(NamedTuple):
    plan: dict[str, Any] | None
    #: The results of all generations so far, by ``signatures``.
    finished: dict[str, Any]


def _key(nodes_task_id: str) -> str:
    return f"blocked_plan/{nodes_task_id}"


def read(nodes_task_id: str) -> Carried:
    return Carried(*state.restore(_key(nodes_task_id), (None, {})))


def continue_with(nodes_task_id: str, carried: Carried) -> NoReturn:
    """What this generation was given for other tasks goes on too."""
    state.continue_as_new(**{**state.inherited(), _key(nodes_task_id): list(carried)})


def signatures(plan: SoundPlan) -> dict[str, str]:
    """A node is unchanged if its id, its call and all the nodes before it are."""
    known: dict[str, str] = {}
    for node in plan.nodes:
        before = {known[parent] for parent in plan.parents[node.id]}
        known[node.id] = fingerprint([node.id, node.tool, node.args, before])
    return known
