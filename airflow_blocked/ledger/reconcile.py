"""Bringing the ledger in line with what Airflow has done to a task where no guard could see it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlalchemy import select, update

from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import blocks, dependencies, escalations, journal, nodes, plans
from airflow_blocked.ledger.tables import Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import TaskView

_OUTSIDE_ENDINGS = {
    "skipped": ("skipped", "Airflow skipped the task"),
    "removed": ("removed", "the task is no longer in its Dag"),
    "failed": ("marked_failed", "the task was failed from outside"),
    "upstream_failed": ("upstream_failed", "a task before it failed"),
}


def lock(tx: Transaction, node: Node) -> Node:
    tx.lock(node.plan)
    tx.lock(node)
    dependencies.lock_all(tx, node)
    return node


def node_with_task(tx: Transaction, node: Node) -> None:
    """Look at a locked node's task instance afresh, and follow it. Safe to repeat."""
    plan = node.plan
    run = tx.airflow.run(plan.dag_id, plan.run_id)
    task = tx.airflow.task(node.address) if run and plans.key_of(run) == plan.key else None
    if task is None:
        _end(tx, node, NodeState.CANCELLED, "deleted", "the task instance was deleted")
    elif task.max_tries != node.max_tries:
        plans.lock(tx, plans.find_run(tx, plan.dag_id, plan.run_id))
        nodes.note_clear(tx, node, task)
    elif task.state == "success":
        _end(tx, node, NodeState.SUCCEEDED)
    elif task.state in _OUTSIDE_ENDINGS:
        _follow_ending(tx, node, task, task.state)
    elif task.state == "up_for_retry":
        _follow_retry(tx, node, task)
    elif task.is_parked and node.state in (NodeState.RUNNING, NodeState.SUCCEEDED):
        node.state, node.in_body = NodeState.DEFERRED, task.state != "up_for_reschedule"
    if not node.settled and not plan.is_test and tx.airflow.dag_is_removed(plan.dag_id):
        _end(tx, node, NodeState.CANCELLED, "removed", "its Dag was removed")


def _end(tx: Transaction, node: Node, state: NodeState, ending: str | None = None, why: str = "") -> None:
    already = (
        node.state is state
        or (node.state.is_final and ending in ("deleted", "removed"))
        or (node.doomed and ending)
    )
    if not already:
        nodes.finish(tx, node, state, ending, why)
        if state is NodeState.FAILED:
            escalations.note_failure(tx, node, blocks.chain_for(node))
    if state is NodeState.SUCCEEDED and node.has_journal:
        journal.erase(tx, [node.id])
    node.settled, node.in_body = True, False


def _follow_ending(tx: Transaction, node: Node, task: TaskView, state: str) -> None:
    plan = node.plan
    if state == "failed" and not node.doomed:
        if plan.stop and not node.rules.exempt and node.state is not NodeState.SUCCEEDED:
            return _end(tx, node, NodeState.CANCELLED, plan.stop, plan.stop_note or "")
        if node.state is NodeState.DEFERRED and nodes.fail_if_late(tx, node):
            return _end(tx, node, NodeState.FAILED)
        if task.try_number > task.max_tries:
            return _end(tx, node, NodeState.FAILED, "crashes", "Airflow could not start the task")
        if tx.airflow.failed_as_stuck(task):
            return None  # The watchdog puts it back.
        if node.state is NodeState.SUCCEEDED:
            return _end(tx, node, NodeState.FAILED, "not_retryable", "Airflow failed it after its body ran")
    return _end(tx, node, NodeState.CANCELLED, *_OUTSIDE_ENDINGS[state])


def _follow_retry(tx: Transaction, node: Node, task: TaskView) -> None:
    if node.state is NodeState.PENDING:
        return  # Settled when it first enters.
    while node.accounted_try < task.try_number:
        was_parked = node.state in (NodeState.BLOCKED, NodeState.DEFERRED) and not node.in_body
        if nodes.lose_try(tx, node):
            tx.airflow.retry_now(task)
        if was_parked:
            tx.airflow.drop_alerts(task)
            if block := blocks.current(tx, node):
                block.parked_at, block.watching = None, False


def run_with_tasks(tx: Transaction, dag_id: str, run_id: str, task: tuple[str, int] | None = None) -> None:
    """Follow one task instance of a run, or all that are not settled."""
    query = select(Node).join(Plan).where(Plan.dag_id == dag_id, Plan.run_id == run_id)
    which = (Node.task_id == task[0]) & (Node.map_index == task[1]) if task else ~Node.settled
    for node in tx.all(query.where(which)):
        node_with_task(tx, lock(tx, node))


def note_never_resumed(tx: Transaction, dag_id: str, run_id: str, task: tuple[str, int]) -> None:
    """The try was lost between the operator's own deferral and its continuation, which the next one runs."""
    its_node = (
        Plan.dag_id == dag_id,
        Plan.run_id == run_id,
        Node.task_id == task[0],
        Node.map_index == task[1],
    )
    for node in tx.all(select(Node).join(Plan).where(*its_node, Node.state == NodeState.DEFERRED)):
        lock(tx, node).in_body = False


def settle_successes(tx: Transaction) -> None:
    """The common case, for many nodes at once."""
    if not (ids := tx.airflow.recorded_successes()):
        return
    for node in tx.all(select(Node).where(Node.id.in_(ids), Node.state == NodeState.RUNNING)):
        tx.record("succeeded", "Succeeded.", node=node)
    journal.erase(tx, ids)  # A clear of a succeeded task recomputes it.
    settled = {"state": NodeState.SUCCEEDED, "settled": True, "in_body": False, "reason": None}
    tx.session.execute(update(Node).where(Node.id.in_(ids)).values(**settled))
