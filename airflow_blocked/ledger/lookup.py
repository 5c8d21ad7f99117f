"""Finding what people name: a block, a cause, a task, the graph of a run."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import select

from airflow_blocked.core.graph import Graph, Key
from airflow_blocked.core.protocol import NotFound, Refusal
from airflow_blocked.core.states import NodeState
from airflow_blocked.core.text import task_label
from airflow_blocked.ledger import blocks, layouts, plans
from airflow_blocked.ledger.tables import Block, Cause, Effect, Node
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import TaskView

_ID = re.compile(r"([bc])(\d{1,18})(?:/.+)?")
_STATES = {
    "scheduled": NodeState.READY,
    "queued": NodeState.READY,
    "running": NodeState.RUNNING,
    "restarting": NodeState.RUNNING,
    "deferred": NodeState.DEFERRED,
    "up_for_reschedule": NodeState.DEFERRED,
    "awaiting_input": NodeState.DEFERRED,
    "up_for_retry": NodeState.RETRY_WAIT,
    "success": NodeState.SUCCEEDED,
    "failed": NodeState.FAILED,
    "upstream_failed": NodeState.FAILED,
    "skipped": NodeState.CANCELLED,
    "removed": NodeState.CANCELLED,
}


def by_id(
    tx: Transaction, public_id: str, *, follow: bool = False, visible: Callable[[Block | Cause], bool] = bool
) -> Block | Cause:
    """``b7`` is a block and ``c3`` a cause. ``b7/load`` is a task behind ``b7``, which ``follow`` gives."""
    match = _ID.fullmatch(public_id.strip())
    found = tx.session.get(Block if match[1] == "b" else Cause, int(match[2])) if match else None
    if not (isinstance(found, Block | Cause) and visible(found)):
        raise NotFound(f"No block or cause has the id {public_id!r}. `airflow blocked list` shows the ids.")
    if "/" in public_id and not follow:
        raise Refusal(f"That task only waits behind {found.public_id}. Act on {found.public_id} instead.")
    return found


def effect(tx: Transaction, public_id: str, *, visible: Callable[[Effect], bool] = bool) -> Effect:
    match = re.fullmatch(r"e(\d{1,18})", public_id.strip())
    if match and (found := tx.session.get(Effect, int(match[1]))) and visible(found):
        return found
    raise NotFound(f"No effect has the id {public_id!r}. `airflow blocked effects` shows the ids.")


def nodes_of(tx: Transaction, dag_id: str, run_id: str) -> dict[Key, Node]:
    plan = plans.find(tx, plans.find_run(tx, dag_id, run_id))
    nodes = tx.all(select(Node).where(Node.plan_id == plan.id)) if plan else []
    return {(node.task_id, node.map_index): node for node in nodes}


def node(tx: Transaction, dag_id: str, run_id: str, task_id: str, map_index: int) -> Node:
    nodes = nodes_of(tx, dag_id, run_id)
    if found := nodes.get((task_id, map_index)):
        return found
    if map_index < 0 and any(key[0] == task_id for key in nodes):
        raise NotFound(f"Task {task_id!r} is mapped. Give its map index too.")
    raise NotFound(f"No guarded task {task_label(task_id, map_index)!r} has started in this run.")


def block_of(tx: Transaction, node: Node) -> Block:
    if block := blocks.peek(tx, node):
        return block
    raise Refusal(f"{node.label} is not blocked: it is {node.state}.")


def state_of(task: TaskView, node: Node | None, *, stopped: bool = False) -> NodeState:
    """Airflow says where a task is, and the ledger says why."""
    state = _STATES.get(task.state or "", NodeState.PENDING)
    if node and node.max_tries == task.max_tries:
        if node.state is NodeState.BLOCKED and not state.is_final:
            return NodeState.BLOCKED
        if state is NodeState.FAILED and node.state.is_final:
            return NodeState.CANCELLED if node.state is NodeState.CANCELLED else state
    return NodeState.CANCELLED if stopped and task.state == "failed" else state


def graph(tx: Transaction, dag_id: str, run_id: str) -> Graph:
    nodes = nodes_of(tx, dag_id, run_id)
    plan = plans.find(tx, plans.find_run(tx, dag_id, run_id))
    stopped = bool(plan and plan.stop)
    tasks = tx.airflow.tasks(dag_id, run_id)
    states = {task.key: state_of(task, nodes.get(task.key), stopped=stopped) for task in tasks}
    return Graph(tx.airflow.dag(dag_id, run_id).vertices, states, layouts.slots_of(tx, plan))
