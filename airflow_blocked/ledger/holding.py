"""Parking a mapped task's instances before they are launched, when their siblings show that they would."""

from __future__ import annotations

from typing import TYPE_CHECKING
from uuid import uuid4

from sqlalchemy import func, select

from airflow_blocked.core import pacing
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import blocks, dependencies, nodes, steering
from airflow_blocked.ledger.tables import Block, Cause, Node
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import TaskView

#: The plan and the dependency are locked meanwhile.
AT_ONCE = 50


def models(tx: Transaction) -> list[int]:
    """For each mapped task that waits for a dependency and has instances yet to start: one of its blocks."""
    waiting = (Block.ended_at.is_(None), Block.parked_at.is_not(None), ~Block.manual, Node.map_index >= 0)
    query = select(func.min(Block.id)).join(Node).join(Cause).where(Cause.kind == "dependency", *waiting)
    return tx.airflow.with_scheduled_siblings(query.group_by(Node.plan_id, Node.task_id))


def hold_siblings(block_id: int, tx: Transaction) -> None:
    block = tx.session.get_one(Block, block_id)
    model, plan, dependency = block.node, tx.lock(block.node.plan), block.cause.dependency
    # A connection id may differ from one instance to the next. `needs` can only in a `run_plan`.
    alike = not model.rules.name and not any(need.inferred for need in model.rules.needs)
    # Under a cap, parked siblings would leave the leader no room to run.
    may_defer = model.rules.park != "reschedule" and not model.rules.capped
    if not (alike and dependency and may_defer) or plan.stop or plan.suspended_by:
        return
    dependencies.lock_all(tx, model)
    cause, health = tx.lock_cause(block.cause), dependency.health
    is_shut = health.is_open or health.cooling(tx.now + tx.settings.min_park)
    if cause.closed_at or not is_shut:
        return
    timer_at = tx.now + pacing.FALLBACK_TIMER
    for task in tx.airflow.park_unstarted(model.address, timer_at, limit=AT_ONCE):
        node = tx.add(_like(tx, model, task))
        held = blocks.put(tx, node, dependencies.met_by_others(tx, node, dependency, cause))
        held.can_watch, held.parked_at, held.timer_at = block.can_watch, tx.now, timer_at
        held.wake_by = min(filter(None, (held.expires_at, nodes.deadline(node))))
        if model.plain_xcom:
            tx.airflow.put_checkpoint(node.address, nodes.checkpoint(tx, node, held).model_dump(mode="json"))
    steering.steer(tx, cause)


def _like(tx: Transaction, model: Node, task: TaskView) -> Node:
    return Node(
        plan=model.plan,
        task_id=task.task_id,
        map_index=task.map_index,
        rules=model.rules,
        state=NodeState.BLOCKED,
        parked=True,
        started_at=tx.now,
        progress_at=tx.now,
        attempt_id=task.id,
        try_number=task.try_number,
        max_tries=task.max_tries,
        accounted_try=task.try_number - 1,
        launch=uuid4().hex,
    )
