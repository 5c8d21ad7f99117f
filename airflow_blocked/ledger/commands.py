"""Applying a worker's command, once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import select

from airflow_blocked.core.protocol import (
    AwaitSignal,
    Command,
    Declaration,
    Done,
    Enter,
    Order,
    Refusal,
    Reply,
    Report,
    Request,
)
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import blocks, entry, nodes, outcomes, plans, signals
from airflow_blocked.ledger.tables import Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import Address, RunView, TaskView

#: Native tries that Airflow always has in hand, so that it never ends a task before the ledger does.
TRIES_IN_HAND = 3
_LAUNCHES_REMEMBERED = 5


def apply(tx: Transaction, address: Address, request: Request) -> None:
    """``address`` is the task instance that Airflow has authenticated, and the only one in reach."""
    run, task = tx.airflow.run_and_task(address)
    plan = plans.lock(tx, run)
    node = tx.session.scalar(
        select(Node).where(
            Node.plan_id == plan.id, Node.task_id == task.task_id, Node.map_index == task.map_index
        )
    )
    if node and node.launch == request.launch:
        if request.sequence <= node.sequence:
            return
    elif request.declaration is None or (node and request.launch in node.past_launches):
        raise Refusal("A later launch of this task has taken over.")
    if task.state != "running":
        raise Refusal(f"Airflow says that this task is {task.state or 'cleared'}, not running.")
    if request.declaration and (node is None or node.launch != request.launch):
        node = _arrive(tx, plan, node, run, task, request, request.declaration)
    assert node is not None

    order = _dispatch(tx, node, request.command)
    may_be_blocked = node.state in (NodeState.BLOCKED, NodeState.DEFERRED)
    reply = Reply(
        order=order,
        attempt=node.retries + 1,
        retries_left=nodes.account(node).retries_left,
        checkpoint=nodes.checkpoint(node, blocks.peek(tx, node) if may_be_blocked else None).model_dump(
            mode="json"
        ),
        lines=tuple(tx.lines),
    )
    node.sequence, node.reply = request.sequence, msgspec.json.encode(reply).decode()
    tx.session.flush()


def reply_to(tx: Transaction, address: Address, command_id: str) -> str | None:
    launch, _, sequence = command_id.partition("/")
    if not sequence.isdecimal() or len(sequence) > 9:
        return None
    dag_id, run_id, task_id, map_index = address
    return tx.session.scalar(
        select(Node.reply)
        .join(Plan)
        .where(Node.launch == launch, Node.sequence == int(sequence))
        .where(
            Plan.dag_id == dag_id, Plan.run_id == run_id, Node.task_id == task_id, Node.map_index == map_index
        )
    )


def _dispatch(tx: Transaction, node: Node, command: Command) -> Order:
    match command:
        case Enter():
            return entry.enter(tx, node, command)
        case Report():
            return outcomes.report(tx, node, command)
        case Done():
            return outcomes.done(tx, node, command)
        case AwaitSignal():
            return signals.answer(tx, node, command)


def _arrive(
    tx: Transaction,
    plan: Plan,
    node: Node | None,
    run: RunView,
    task: TaskView,
    request: Request,
    declared: Declaration,
) -> Node:
    """A launch has begun. Settle whatever happened to the task since the last one."""
    plan.rules, plan.ended_at = declared.plan, None
    # A test run's start date is its logical date, which may be long past.
    plan.started_at = plan.started_at or (None if plan.is_test else run.started_at) or tx.now
    if node is None:
        node = Node(plan=plan, task_id=task.task_id, map_index=task.map_index, state=NodeState.PENDING)
        node.max_tries, node.try_number, node.launch = task.max_tries, 0, request.launch
    else:
        node.past_launches = (node.launch, *node.past_launches)[:_LAUNCHES_REMEMBERED]
        if task.max_tries != node.max_tries:
            nodes.note_clear(tx, node, task)
    if node.state is NodeState.PENDING:
        node.started_at = node.progress_at = tx.now
        # Airflow gives a new or cleared task `retries` more tries than it has had.
        earlier_tries = task.max_tries - declared.native_retries
        node.accounted_try = earlier_tries if 0 <= earlier_tries < task.try_number else task.try_number - 1

    resumed = isinstance(request.command, Enter) and request.command.resumed
    relaunched = node.try_number == task.try_number and node.state is NodeState.RUNNING and not resumed
    node.rules, node.launch, node.settled = declared.node, request.launch, False
    node.attempt_id, node.try_number = task.id, task.try_number
    node.input_hash = declared.input_hash or node.input_hash
    if node.id is None:
        tx.add(node)
    node.accounted_try -= relaunched
    while node.accounted_try < task.try_number - 1:
        nodes.lose_try(tx, node)
    if node.max_tries < task.try_number + TRIES_IN_HAND:
        node.max_tries = tx.airflow.raise_max_tries(task, task.try_number + TRIES_IN_HAND)
    return node
