"""
The edges between the nodes of a ``run_plan``, which Airflow knows only as one mapped task.

A node is held back before its launch until its parents have succeeded. That is no block: it is
pending, so it has no clock and no owner.
"""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from sqlalchemy import select

from airflow_blocked.core import layout as shapes
from airflow_blocked.core import pacing
from airflow_blocked.core.layout import Outcome, Slot
from airflow_blocked.core.protocol import Endings, LayOut, NodeEnding, Noted, Refusal, Survey
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import nodes
from airflow_blocked.ledger.tables import Block, Layout, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import TaskView

_OUTCOMES: dict[str | None, Outcome] = {
    "success": "succeeded",
    "failed": "failed",
    "upstream_failed": "failed",
    "skipped": "skipped",
    "removed": "skipped",
}


def _of(tx: Transaction, plan: Plan) -> list[Layout]:
    return tx.all(select(Layout).where(Layout.plan_id == plan.id))


def slots_of(tx: Transaction, plan: Plan | None) -> dict[str, tuple[Slot, ...]]:
    return {layout.task_id: layout.slots for layout in _of(tx, plan)} if plan else {}


def has_children(tx: Transaction, node: Node) -> bool:
    slots = slots_of(tx, node.plan).get(node.task_id, ()) if node.rules.name else ()
    return any(node.map_index in slot.parents for slot in slots)


def lay_out(tx: Transaction, node: Node, command: LayOut) -> Noted:
    """The instances are made and held in one transaction, so the scheduler never sees one unheld."""
    plan = node.plan
    if not command.slots or not shapes.is_ordered(command.slots):
        raise Refusal("A layout lists each node after its parents.")
    layout = next((each for each in _of(tx, plan) if each.task_id == command.task_id), None)
    if layout and layout.digest != command.digest:
        # What has ended at an index was a node of another plan.
        for task in tx.airflow.instances(plan.dag_id, plan.run_id, command.task_id):
            tx.airflow.clear_if_ended(task.address)
    layout = layout or Layout(plan_id=plan.id, task_id=command.task_id)
    layout.slots, layout.digest = command.slots, command.digest
    tx.airflow.expand_now(node.address, command.task_id, [slot.name for slot in command.slots])
    _advance(tx, plan, tx.add(layout))
    return Noted()


def advance(tx: Transaction, plan: Plan, ending: Node | None = None) -> None:
    """Hold, release or end the waiting nodes of a locked plan. ``ending`` has reported, and still runs."""
    for layout in _of(tx, plan):
        if ending is None or ending.task_id == layout.task_id:
            _advance(tx, plan, layout, ending)


def _advance(tx: Transaction, plan: Plan, layout: Layout, ending: Node | None = None) -> None:
    instances = tx.airflow.instances(plan.dag_id, plan.run_id, layout.task_id)
    tasks = {task.map_index: task for task in instances if task.map_index < len(layout.slots)}
    waiting = _waiting(tx, plan, layout, tasks)
    if not waiting:
        return
    ended = {index: _OUTCOMES[task.state] for index, task in tasks.items() if task.has_ended}
    running = [index for index, task in tasks.items() if task.state == "running"]
    # Airflow records a success sooner than it can launch a child, and the child makes sure of it.
    reported = select(Node).where(*_in(plan, layout.task_id), Node.map_index.in_(running))
    for node in tx.all(reported.where(Node.state == NodeState.SUCCEEDED)):
        if node.try_number == tasks[node.map_index].try_number:
            ended[node.map_index] = "succeeded"
    if ending and (ending.doomed or ending.ending == "skipped"):
        ended[ending.map_index] = "failed" if ending.doomed else "skipped"

    turns = shapes.turns(layout.slots, ended, waiting)

    def whose(turn: shapes.Turn) -> list[TaskView]:
        return [tasks[index] for index in waiting if turns[index] == turn]

    if held := whose("wait"):
        tx.airflow.hold(held, pacing.HOLD)
    if free := whose("go"):
        tx.airflow.release(free, timedelta(0) if plan.is_test else tx.settings.min_park)
    for turn in ("failed", "skipped"):
        if over := whose(turn):
            tx.airflow.end_held(over, skip=turn == "skipped")


def _in(plan: Plan, task_id: str) -> tuple[Any, ...]:
    return Node.plan_id == plan.id, Node.task_id == task_id


def _waiting(tx: Transaction, plan: Plan, layout: Layout, tasks: dict[int, TaskView]) -> list[int]:
    """The nodes that have not been launched, or were launched too early, as after a clear."""
    rescheduled = {index for index, task in tasks.items() if task.state == "up_for_reschedule"}
    if rescheduled:
        parked = Block.waiting if plan.is_test else Block.parked_at.is_not(None)
        blocked = select(Node.map_index).join(Block).where(*_in(plan, layout.task_id), parked)
        rescheduled -= set(tx.all(blocked))
    return [index for index, task in tasks.items() if task.state is None or index in rescheduled]


def unfinished(tx: Transaction) -> list[int]:
    live = (Plan.ended_at.is_(None), Plan.stop.is_(None), ~Plan.is_test)
    return tx.all(select(Plan.id).join(Layout).where(*live).distinct())


def tend(plan_id: int, tx: Transaction) -> None:
    """For what no node reports: a kill, a clear, a mark from the UI."""
    advance(tx, tx.lock(tx.session.get_one(Plan, plan_id)))


def survey(tx: Transaction, node: Node, command: Survey) -> Endings:
    plan = node.plan
    known = {each.map_index: each for each in tx.all(select(Node).where(*_in(plan, command.task_id)))}
    endings = []
    for task in tx.airflow.instances(plan.dag_id, plan.run_id, command.task_id):
        ran = known.get(task.map_index) if task.state != "upstream_failed" else None
        checkpoint = nodes.checkpoint(tx, ran, None) if ran and command.in_full else None
        ending = NodeEnding(
            task.state, ran.note if ran else None, checkpoint.model_dump(mode="json") if checkpoint else None
        )
        endings.append(ending)
    return Endings(endings, plan.generation)
