"""Getting messages to a worker, which has the author's notifiers, and noting what became of them."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from sqlalchemy import func, or_, select, update

from airflow_blocked.core.protocol import Delivered, Letter, Noted
from airflow_blocked.core.states import NodeState
from airflow_blocked.core.text import storable
from airflow_blocked.ledger import blocks, wording
from airflow_blocked.ledger.tables import Block, Cause, Message, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

#: How long a worker has a letter before another may try.
_LEASE = timedelta(seconds=45)
#: A task with the cause's own escalation carries its letters. After this, any task that waits may.
_ANY_COURIER_AFTER = timedelta(seconds=30)
_GIVE_UP_AFTER = timedelta(days=7)
_AT_ONCE = 10

_NO_CAUSE_WAITS = Message.kind.not_in(["blocked", "escalated"])


def _left_behind(node: Node) -> Any:
    """Letters of tasks that have ended. Any later task of the same Dag may carry them."""
    return (Message.dag_id == node.plan.dag_id) & _NO_CAUSE_WAITS


def is_waiting(tx: Transaction, node: Node) -> bool:
    chain = blocks.chain_for(node)
    due = select(Message.id).where(Message.due_at.is_not(None), _left_behind(node))
    return bool(chain and chain.heard and tx.session.scalar(due.limit(1)))


def hand_out(tx: Transaction, node: Node) -> tuple[Letter, ...]:
    latest = tx.session.scalar(
        select(Block).where(Block.node_id == node.id).order_by(Block.id.desc()).limit(1)
    )
    chain = blocks.chain_for(node)
    if not (chain or (latest and latest.chain_key)):
        return ()
    mine = or_(_left_behind(node), Message.cause_id == (latest.cause_id if latest else 0))
    letters: list[Letter] = []
    for message in tx.all(select(Message).where(Message.due_at <= tx.now, mine).order_by(Message.id)):
        if len(letters) == _AT_ONCE:
            break
        block = latest if latest and latest.cause_id == message.cause_id else None
        own = bool(block and block.own_chain)
        key = block.chain_key if block else chain.key if chain else None
        if message.chain is None or not _may_carry(tx, message, node, key, waits=block is not None):
            continue
        if (tx.lock(message).due_at or tx.now + _LEASE) > tx.now:
            continue
        message.due_at, message.tries = tx.now + _LEASE + tx.settings.notify_timeout, message.tries + 1
        dependency = message.cause.dependency if message.cause else None
        letters.append(
            Letter(
                id=message.id,
                event=wording.event_of(tx, message, key).model_dump(mode="json"),
                chain=message.chain,
                levels=message.levels,
                reached=message.reached,
                timeout=tx.settings.notify_timeout,
                own=own or (block is None and key != message.chain.key),
                dependency=dependency.name if dependency else None,
            )
        )
    return tuple(letters)


def _may_carry(tx: Transaction, message: Message, node: Node, key: str | None, *, waits: bool) -> bool:
    if message.node_id == node.id:
        return True
    if message.node and message.node.plan.is_test != node.plan.is_test:
        return False
    is_late = message.kind != "cleared" and message.created_at + _ANY_COURIER_AFTER <= tx.now
    return (is_late and waits and key is not None) or (message.chain is not None and key == message.chain.key)


def delivered(tx: Transaction, node: Node, command: Delivered) -> Noted:
    block = blocks.current(tx, node)
    message = tx.locked(select(Message).where(Message.id == command.letter))
    carries = message and (
        message.dag_id == node.plan.dag_id
        or (block and block.cause_id == message.cause_id)
        or node.plan.is_test
    )
    if not message or not carries or message.delivered_at:
        return Noted()
    if command.needs_body and block and not block.needs_body and not block.adopted:
        block.needs_body, message.due_at, message.tries = True, tx.now, message.tries - 1
        return Noted()
    message.reached, message.error = command.reached, command.error and storable(command.error)
    if message.error is None:
        message.due_at, message.delivered_at = None, tx.now
        _record(tx, message, "told", f"{message.owner} was told ({message.kind.replace('_', ' ')}).")
    elif message.due_at:
        retry_at = tx.now + min(timedelta(seconds=5) * 2 ** min(message.tries, 10), timedelta(minutes=15))
        message.due_at = retry_at if retry_at < message.created_at + _GIVE_UP_AFTER else None
        _record(tx, message, "undelivered", f"{message.owner} could not be told. {message.error}")
    return Noted()


def _record(tx: Transaction, message: Message, kind: str, text: str) -> None:
    tx.record(kind, text, cause=message.cause, node=None if message.cause else message.node)
    tx.lines.append(text)


def causes_with_mail(tx: Transaction) -> list[int]:
    query = select(Message.cause_id).join(Cause).where(Message.due_at <= tx.now, Cause.closed_at.is_(None))
    return tx.all(query.where(~Cause.is_test, Cause.chain.is_not(None)).distinct())


def call_courier(tx: Transaction, cause: Cause) -> None:
    """Wake one waiting task of a locked cause, to send its letters and park again."""
    waiting = blocks.open_on(cause, Block.waiting, Block.chain_key.is_not(None))
    if tx.session.scalar(waiting.where(Block.called_at > tx.now - _ANY_COURIER_AFTER).limit(1)):
        return
    able = (
        waiting.join(Node)
        .join(Plan)
        .where(Block.parked_at.is_not(None), Plan.dag_id.not_in(tx.airflow.paused_dag_ids()))
    )
    other_chain = Block.chain_key != (cause.chain.key if cause.chain else "")
    if courier := tx.session.scalar(able.order_by(other_chain, Block.watching, Block.parked_at).limit(1)):
        courier.called_at = tx.now
        blocks.poke(tx, courier)


def take_for_fallback(tx: Transaction) -> list[tuple[int, dict[str, Any]]]:
    """Letters that no worker has delivered in time. Each is offered again until the fallback has it."""
    waited = (Message.created_at <= tx.now - tx.settings.fallback_after) | Message.chain.is_(None)
    is_for_real = ~Message.cause.has(Cause.is_test) & ~Message.node.has(
        Node.plan.has(Plan.is_test) | (Node.state == NodeState.RUNNING)
    )
    query = select(Message).where(Message.due_at.is_not(None), Message.fallback_at.is_(None), waited)
    return [
        (message.id, wording.event_of(tx, message).model_dump(mode="json"))
        for message in tx.all(query.where(is_for_real).order_by(Message.id).limit(_AT_ONCE))
    ]


def give_up_on_old(tx: Transaction) -> None:
    old = (Message.due_at.is_not(None), Message.created_at < tx.now - _GIVE_UP_AFTER)
    error = func.coalesce(Message.error, "No task with its escalation has run since.")
    tx.session.execute(update(Message).where(*old).values(due_at=None, error=error))


def fallback_delivered(tx: Transaction, message_id: int, error: str | None) -> None:
    message = tx.locked(select(Message).where(Message.id == message_id))
    if message and error and error != message.error:
        message.error = error
        _record(tx, message, "undelivered", f"The fallback notifier failed. {error}")
    elif message and not error:
        message.fallback_at = tx.now
        if not message.tries:
            message.due_at, message.delivered_at, message.error = None, tx.now, None
        _record(tx, message, "told", f"The fallback notifier was told, for {message.owner}.")
