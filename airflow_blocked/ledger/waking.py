"""Waking parked tasks, and keeping their own timers out of the way."""

from __future__ import annotations

from datetime import timedelta

from sqlalchemy import or_, select, update
from sqlalchemy.orm import joinedload

from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import nodes, parking, steering
from airflow_blocked.ledger.tables import Block, Cause, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

BATCH = 200
#: The time that a task past its deadline has to come back and fail by itself.
_LAST_LAUNCH = timedelta(seconds=30)
_TIMER_LOOKAHEAD = timedelta(seconds=5)
_AFTER_A_PAUSE = timedelta(minutes=20)

_parked = (
    select(Block)
    .where(Block.parked_at.is_not(None))
    .options(joinedload(Block.node).joinedload(Node.plan), joinedload(Block.cause))
)


def wake_due(tx: Transaction) -> None:
    # Airflow may fail a task that is queued again too soon after it parked.
    rested = Block.parked_at <= tx.now - tx.settings.min_park
    due = or_(Block.next_check_at <= tx.now, Block.wake_by <= tx.now)
    for block in tx.all(_parked.where(rested, due).order_by(Block.next_check_at).limit(BATCH)):
        if tx.airflow.wake(block.node.address):
            _amend(tx, block, parked_at=None)


def wake(tx: Transaction, block: Block) -> None:
    """Wake a task now, or as soon as is safe, with no help from the watchdog."""
    if block.parked_at is None:
        if task := tx.airflow.task(block.node.address):
            tx.airflow.retry_now(task)
        return
    at = max(block.parked_at + tx.settings.min_park, block.next_check_at or tx.now)
    if at > tx.now:
        if tx.airflow.set_timer(block.node.address, at):
            block.timer_at = at
    elif tx.airflow.wake(block.node.address):
        block.parked_at = None


def spare_paused(tx: Transaction) -> bool:
    """A paused Dag's tasks cannot check on their cause, so they do not run out of time before they have."""
    expiring = (Block.expires_at <= tx.now + _AFTER_A_PAUSE / 2, Block.wake_by == Block.expires_at)
    paused = Block.dag_id.in_(tx.airflow.paused_dag_ids())
    shared = Block.cause.has(Cause.kind.in_(steering.STEERED))
    found = tx.all(_parked.where(*expiring, paused, shared).limit(BATCH))
    for block in found:
        at = tx.now + _AFTER_A_PAUSE
        _amend(tx, block, expires_at=at, wake_by=min(at, nodes.deadline(block.node) or at))
    return bool(found)


def put_off_timers(tx: Transaction) -> None:
    """While the watchdog runs, no task wakes only to hear that it must wait on."""
    soon = tx.now + _TIMER_LOOKAHEAD
    needless = _parked.where(
        Block.timer_at <= soon,
        or_(Block.next_check_at.is_(None), Block.next_check_at > soon),
        Block.wake_by > soon,
    )
    for block in tx.all(needless.limit(BATCH)):
        at = parking.timer(tx, block)
        if tx.airflow.set_timer(block.node.address, at):
            _amend(tx, block, timer_at=at)


def _amend(tx: Transaction, block: Block, **values: object) -> None:
    """Without the cause's lock, so only if the task has not parked anew."""
    unchanged = (Block.id == block.id, Block.parked_at == block.parked_at)
    tx.session.execute(update(Block).where(*unchanged).values(**values))


def end_late_waits(tx: Transaction) -> None:
    """Bring back tasks that wait in Airflow's own way, past their deadline, so that they fail."""
    late = select(Node).join(Plan).where(~Node.settled, ~Plan.is_test, Node.deadline <= tx.now)
    waiting = Node.state.in_([NodeState.DEFERRED, NodeState.RETRY_WAIT, NodeState.BLOCKED])
    can_come_back = Plan.dag_id.not_in(tx.airflow.paused_dag_ids())
    for node in tx.all(late.where(waiting, can_come_back).limit(BATCH)):
        at, task = nodes.deadline(node), tx.airflow.task(node.address)
        if task and at and at <= tx.now:
            tx.airflow.retry_now(task)
            if node.state is NodeState.DEFERRED and node.in_body and at + _LAST_LAUNCH < tx.now:
                # It waits in Airflow's runner, past the guard, as TriggerDagRunOperator does.
                tx.airflow.fail_if_running(task)
            if not node.parked and node.went_at:
                tx.airflow.set_timer(node.address, max(at, node.went_at + tx.settings.min_park))
