"""Applying a worker's command, once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import bindparam, select

from airflow_blocked.core.address import Address
from airflow_blocked.core.protocol import (
    JOURNAL_KEY,
    Ask,
    AwaitSignal,
    BeginEffect,
    Check,
    Command,
    Continue,
    Declaration,
    Delivered,
    Done,
    EndEffect,
    EndUndo,
    Enter,
    Fail,
    Go,
    LayOut,
    NextUndo,
    Noted,
    Order,
    PayRetry,
    Refusal,
    Reply,
    Report,
    Request,
    Survey,
    Sync,
)
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import (
    blocks,
    compensation,
    effects,
    entry,
    generations,
    journal,
    layouts,
    limits,
    mail,
    nodes,
    outcomes,
    plans,
    questions,
    signals,
)
from airflow_blocked.ledger.tables import Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import RunView, TaskView

#: Native tries that Airflow always has in hand, so that it never ends a task before the ledger does.
TRIES_IN_HAND = 3
_LAUNCHES_REMEMBERED = 5

_OF_TASK = (Node.task_id == bindparam("task_id"), Node.map_index == bindparam("map_index"))
_NODE = select(Node).where(Node.plan_id == bindparam("plan_id"), *_OF_TASK)
_OF_RUN = (Plan.dag_id == bindparam("dag_id"), Plan.run_id == bindparam("run_id"))
_LAUNCHED = select(Node).join(Plan).where(Node.launch == bindparam("launch"), *_OF_RUN, *_OF_TASK)
_REPLY = _LAUNCHED.with_only_columns(Node.sequence, Node.reply)


def apply(tx: Transaction, address: Address, request: Request) -> None:
    """``address`` is the task instance that Airflow has authenticated, and the only one in reach."""
    run, task = tx.airflow.run_and_task(address)
    plan = plans.lock(tx, run)
    node = tx.session.scalar(
        _NODE, {"plan_id": plan.id, "task_id": task.task_id, "map_index": task.map_index}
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

    journal.append(tx, node, request.batches)
    if any(batch.progress for batch in request.batches):
        nodes.note_progress(tx, node)
    order = _dispatch(tx, node, request.command)
    if node.rules.name and node.state.is_final:
        layouts.advance(tx, plan, node)
    node.sequence = request.sequence
    reply = _reply(tx, node, request.command, order) if request.wants_reply else None
    node.reply = tx.airflow.seal(msgspec.json.encode(reply).decode()) if reply else None
    tx.session.flush()


def _reply(tx: Transaction, node: Node, command: Command, order: Order) -> Reply:
    has_stopped = isinstance(command, Enter | Report | Done | Continue) or isinstance(order, Fail)
    checkpoint = None
    if has_stopped:
        may_be_blocked = node.state in (NodeState.BLOCKED, NodeState.DEFERRED)
        block = blocks.peek(tx, node) if may_be_blocked else None
        checkpoint = nodes.checkpoint(tx, node, block).model_dump(mode="json")
        if node.plain_xcom:
            tx.airflow.put_checkpoint(node.address, checkpoint)
    carries_mail = isinstance(command, Ask | AwaitSignal) or (
        has_stopped and not isinstance(order, Go | Check)
    )
    left, exhausted = limits.left(tx, node)
    return Reply(
        order=order,
        attempt=node.retries + 1,
        retries_left=nodes.account(node).retries_left,
        checkpoint=checkpoint,
        exhausted=exhausted,
        left=left,
        mail=mail.hand_out(tx, node) if carries_mail else (),
        lines=tuple(tx.lines),
    )


def read(tx: Transaction, address: Address, key: str) -> str | None:
    """The reply to a command, or a page of the journal. Only the task that it is for can read it."""
    launch, _, number = key.removeprefix(JOURNAL_KEY).partition("/")
    if not number.isdecimal() or len(number) > 18:
        return None
    its_own = {**address._asdict(), "launch": launch}
    if key.startswith(JOURNAL_KEY):
        node = tx.session.scalar(_LAUNCHED, its_own)
        return msgspec.json.encode(journal.page(tx, node, int(number))).decode() if node else None
    row = tx.session.execute(_REPLY, its_own).first()
    return tx.airflow.unseal(row.reply) if row and row.sequence == int(number) else None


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
        case Ask():
            return questions.ask(tx, node, command)
        case PayRetry():
            return nodes.pay_step_retry(tx, node, command)
        case BeginEffect():
            return effects.begin(tx, node, command)
        case EndEffect():
            return effects.end(tx, node, command)
        case NextUndo():
            return compensation.next_undo(tx, node)
        case EndUndo():
            return compensation.end_undo(tx, node, command)
        case Continue():
            return generations.continue_as_new(tx, node, command)
        case Delivered():
            return mail.delivered(tx, node, command)
        case LayOut():
            return layouts.lay_out(tx, node, command)
        case Survey():
            return layouts.survey(tx, node, command)
        case Sync():
            return Noted()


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
    plan.ended_at = None
    # A test run's start date is its logical date, which may be long past.
    plan.started_at = plan.started_at or (None if plan.is_test else run.started_at) or tx.now
    plans.declare(tx, plan, declared.plan, declared.node.asks)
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
    node.attempt_id, node.try_number, node.plain_xcom = task.id, task.try_number, declared.plain_xcom
    # A hash of format 1 cannot be compared here. The worker does that when it reads the journal.
    known = None if node.input_hash == node.format1_input_hash else node.input_hash
    node.input_hash = declared.input_hash or node.input_hash
    if node.id is None:
        tx.add(node)
    journal.drop_if_source_changed(tx, node, has_new_input=known not in (None, node.input_hash))
    effects.doubt_those_of(tx, node)
    node.accounted_try -= relaunched
    while node.accounted_try < task.try_number - 1:
        nodes.lose_try(tx, node)
    has_spares = declared.native_retries >= node.rules.attempts or node.rules.asks is not None
    if has_spares and node.max_tries < task.try_number + TRIES_IN_HAND:
        node.max_tries = tx.airflow.raise_max_tries(task, task.try_number + TRIES_IN_HAND)
    return node
