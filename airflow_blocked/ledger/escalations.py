"""Who answers for a cause, by when, and which messages that calls for."""

from __future__ import annotations

from datetime import timedelta

from sqlalchemy import select, update

from airflow_blocked.core import pacing
from airflow_blocked.core.event import Kind
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.rules import Chain
from airflow_blocked.ledger.tables import Block, Cause, Message, Node
from airflow_blocked.ledger.transaction import Transaction

#: Endings that a person chose, or that follow from one that has been told already.
_UNTOLD_ENDINGS = ("failed_by_person", "cancelled", "fail_fast", "compensated")


def join(tx: Transaction, cause: Cause, chain: Chain | None, *, needs_person: bool) -> None:
    """A node has blocked on ``cause``. The first escalation that reaches anyone is the cause's."""
    if chain and (not cause.chain or (chain.heard and not cause.chain.heard)):
        cause.chain, cause.owner, cause.told = chain, chain.levels[0].owner, 0
    cause.needs_person = cause.needs_person or needs_person
    if cause.told or cause.acked_by or cause.kind == "suspension":
        return
    if cause.chain is None:
        cause.sla_at = cause.opened_at + pacing.default_sla(cause.needs_person)
        return
    at_once = cause.needs_person or not cause.chain.heard
    cause.escalate_at = cause.opened_at + (timedelta(0) if at_once else cause.chain.notify_after)
    cause.sla_at = cause.escalate_at + cause.chain.levels[0].sla


def advance(tx: Transaction, cause: Cause) -> None:
    """Tell the next level of a locked cause, if it is due and a task is still waiting."""
    chain = cause.chain
    if not chain or not cause.escalate_at or cause.escalate_at > tx.now:
        return
    waiting = select(Block.id).where(Block.cause_id == cause.id, Block.waiting)
    if cause.cleared:  # Those that it has released wait only for a worker, which its owner cannot give them.
        waiting = waiting.where(Block.manual | Block.next_check_at.is_(None) | (Block.next_check_at > tx.now))
    if not tx.session.scalar(waiting.limit(1)):
        return
    index, level = cause.told, chain.levels[cause.told]
    cause.told, cause.owner, cause.sla_at = index + 1, level.owner, tx.now + level.sla
    cause.escalate_at = cause.sla_at if cause.told < len(chain.levels) else None
    if index:
        tx.record("escalated", f"The SLA ran out, so it passes to {level.owner}.", cause=cause)
    if level.notifiers:
        write(
            tx,
            "escalated" if index else "blocked",
            [cause.key, cause.id, index],
            chain,
            (index,),
            cause=cause,
        )


def write(
    tx: Transaction,
    kind: Kind,
    identity: list[object],
    chain: Chain | None,
    levels: tuple[int, ...],
    *,
    cause: Cause | None = None,
    node: Node | None = None,
    note: str | None = None,
) -> None:
    key = fingerprint([kind, identity, cause and cause.opened_at])
    if not tx.session.scalar(select(Message.id).where(Message.key == key)):
        message = Message(key=key, kind=kind, chain=chain, levels=levels, cause=cause, node=node, note=note)
        message.dag_id, message.created_at, message.due_at = (
            node.plan.dag_id if node else None,
            tx.now,
            tx.now,
        )
        tx.add(message)


def note_closed(tx: Transaction, cause: Cause, by: Node | None, note: str | None) -> None:
    """``note`` says how it cleared. With none it did not clear: its tasks were failed or taken away."""
    cause.escalate_at = None
    if not (cause.told or cause.kind == "platform"):
        return
    if not cause.is_test:
        moot = (Message.cause_id == cause.id, Message.kind != "cleared")
        tx.session.execute(update(Message).where(*moot).values(due_at=None))
    earlier = tx.all(select(Message).where(Message.cause_id == cause.id))
    told = sorted({level for each in earlier if each.tries or each.fallback_at for level in each.levels})
    if told and note:
        # It is left with the Dag of a task that has the notifiers.
        has_them = (Block.cause_id == cause.id, Block.chain_key == (cause.chain.key if cause.chain else ""))
        last = tx.session.scalar(select(Block).where(*has_them).order_by(Block.ended_at.desc()).limit(1))
        by = last.node if last else by
        write(tx, "cleared", [cause.key, cause.id], cause.chain, tuple(told), cause=cause, node=by, note=note)


def note_failure(tx: Transaction, node: Node, chain: Chain | None) -> None:
    """One message for a plan's failure, and one for its spent budget, however many tasks fail."""
    if chain and chain.heard and node.ending not in _UNTOLD_ENDINGS:
        plan = node.plan
        kind: Kind = "budget_spent" if node.ending == "retry_budget" else "failed"
        first_heard = next(index for index, level in enumerate(chain.levels) if level.notifiers)
        identity: list[object] = [plan.key, plan.generation, plan.clear_number, chain.key]
        write(tx, kind, identity, chain, (first_heard,), node=node, note=node.note)
