"""Opening and ending blocks, and the causes that they share."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import Select, bindparam, select

from airflow_blocked.core import pacing
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.rules import Chain
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import span, storable
from airflow_blocked.ledger import escalations, plans
from airflow_blocked.ledger.tables import Block, Cause, CauseKind, Dependency, Node, Plan, Question
from airflow_blocked.ledger.transaction import Transaction

_WITHIN_A_PLAN = ("own", "signal", "budget", "suspension", "question", "limit", "divergence")
#: Causes that a person ends with an action of their own, and never by ``resume``.
NOT_RESUMABLE = ("question", "effect", "limit", "suspension", "platform")
_CLEARED = "It has cleared."
#: A struggling service gives these in turn, and is one cause all the while.
_OVERLOAD = (Reason.EXTERNAL_RATE_LIMIT, Reason.EXTERNAL_SERVICE_UNAVAILABLE, Reason.RESOURCE_CAPACITY)
_OPEN_OF_NODE = select(Block).where(Block.node_id == bindparam("node_id"), Block.ended_at.is_(None))


class Obstruction(Struct, kw_only=True):
    """What stands in a node's way."""

    kind: CauseKind = "own"
    #: With ``kind``, what makes two causes the same one.
    identity: object = None
    subject: str = ""
    about: str | None = None
    reason: Reason
    message: str
    condition: str
    next_check_at: datetime | None = None
    #: When it ends by itself at the latest, if that is after the next check.
    deadline: datetime | None = None
    manual: bool = False
    by_design: bool = False
    #: The node has made no call of its own, so the cause keeps the message that it has.
    hearsay: bool = False
    dependency: Dependency | None = None
    #: The block's own escalation.
    chain: Chain | None = None


def cause_key(plan: Plan, kind: CauseKind, identity: object) -> str:
    return fingerprint([plan.key if kind in _WITHIN_A_PLAN else plans.scope_of(plan), kind, identity])


def open_cause(tx: Transaction, plan: Plan, kind: CauseKind, identity: object = None) -> Cause | None:
    return tx.locked(select(Cause).where(Cause.open_key == cause_key(plan, kind, identity)))


def open_causes_about(tx: Transaction, kind: CauseKind, about: str) -> list[Cause]:
    return tx.all(select(Cause).where(Cause.closed_at.is_(None), Cause.kind == kind, Cause.about == about))


def open_on(cause: Cause, *conditions: Any) -> Select[Block]:
    query = select(Block).where(Block.cause_id == cause.id, Block.ended_at.is_(None), *conditions)
    return query.execution_options(populate_existing=True)


def waiters(cause: Cause, *conditions: Any) -> Select[Block]:
    """The blocks that go on when the cause clears, oldest first."""
    return open_on(cause, Block.waiting, ~Block.manual, *conditions).order_by(Block.id)


def peek(tx: Transaction, node: Node) -> Block | None:
    return tx.session.scalar(_OPEN_OF_NODE, {"node_id": node.id})


def current(tx: Transaction, node: Node) -> Block | None:
    """The node's open block, with its cause locked."""
    if block := peek(tx, node):
        tx.lock_cause(block.cause)
        tx.lock(block)
    return block if block and not block.ended_at else None


def chain_for(node: Node, own: Chain | None = None, dependency: Dependency | None = None) -> Chain | None:
    """The nearest escalation: the block's, the node's, the dependency's, the plan's."""
    needs = [need for need in node.rules.needs if not dependency or need.name == dependency.name]
    of_dependency = next((need.escalation for need in needs if need.escalation), None)
    return own or node.rules.escalation or of_dependency or node.plan.rules.escalation


def put(tx: Transaction, node: Node, what: Obstruction, *, key: str | None = None) -> Block:
    """Block the node. If it already has a block on this cause, that one goes on."""
    plan = node.plan
    own = [node.id, "overload" if what.reason in _OVERLOAD else what.reason]
    key = key or cause_key(plan, what.kind, own if what.kind == "own" else what.identity)
    block = current(tx, node)
    if block and block.cause.open_key != key:
        end(tx, block, "suspended" if what.kind == "suspension" else "passed")
        block = None

    message = storable(what.message)
    cause = tx.lock_or_add(
        select(Cause).where(Cause.open_key == key),
        lambda: Cause(
            key=key,
            open_key=key,
            kind=what.kind,
            subject=what.subject or f"{plan.dag_id}.{node.label}",
            plan_id=plan.id if plan.is_test or what.kind in _WITHIN_A_PLAN else None,
            dependency_id=what.dependency and what.dependency.id,
            is_test=plan.is_test,
            about=what.about,
            reason=what.reason,
            message=message,
            opened_at=tx.now,
            owner=node.rules.owner,
        ),
    )
    if not what.hearsay:
        cause.reason, cause.message = what.reason, message
    if plan.dag_id not in cause.dag_ids:
        cause.dag_ids = (*cause.dag_ids, plan.dag_id)
    needs_person = what.manual or what.reason.needs_person
    chain = chain_for(node, what.chain, what.dependency)
    if not what.by_design:
        escalations.join(tx, cause, chain, needs_person=needs_person)

    is_new, has_tried = block is None, bool(block and not block.waiting)
    if block is None or (what.manual and not block.manual) or what.by_design:
        expires_at = _expiry(tx, node, cause, what, chain)
        block = block or Block(node=node, cause=cause, since=tx.now, adopted=node.rules.adopted)
        block.expires_at = expires_at
    block.reason, block.message, block.condition = what.reason, message, what.condition
    block.dag_id, block.owner = plan.dag_id, chain.levels[0].owner if chain else node.rules.owner
    block.manual, block.by_design, block.next_check_at = what.manual, what.by_design, what.next_check_at
    block.waiting, block.fired, block.resumed_by = True, False, None
    block.chain_key = chain.key if chain and chain.heard else None
    block.own_chain, block.needs_body = what.chain is not None, False
    tx.add(block)
    if is_new:
        tx.record("blocked", f"{what.reason}: {message}", node=node, cause=cause)
    elif has_tried:
        tx.record("blocked_again", message, node=node)
    node.state = NodeState.DEFERRED if what.by_design else NodeState.BLOCKED
    node.reason, node.in_body = None if what.by_design else what.reason, False
    return block


def hearsay(tx: Transaction, node: Node, cause: Cause) -> str:
    """What a node is told of a cause that others have met. Another Dag's error is not for its readers."""
    if cause.dag_ids == (node.plan.dag_id,):
        return cause.message
    alike = (Block.cause_id == cause.id, Block.dag_id == node.plan.dag_id, Block.reason == cause.reason)
    first = tx.session.scalar(select(Block.message).where(*alike).order_by(Block.id).limit(1))
    return first or f"Other tasks could not use {cause.subject}, so this one has not tried."


def is_unheard(node: Node, cause: Cause) -> bool:
    """An adopted task whose block no notifier would hear of. It must not sit on Airflow's own alert."""
    return node.rules.adopted and cause.kind != "suspension" and not (cause.chain and cause.chain.heard)


def _expiry(tx: Transaction, node: Node, cause: Cause, what: Obstruction, chain: Chain | None) -> datetime:
    needs_person = what.manual or what.reason.needs_person
    limit = pacing.default_max_blocked(needs_person)
    if what.by_design or what.kind == "suspension":
        return (what.next_check_at or tx.now) + limit
    if is_unheard(node, cause):
        limit = chain.levels[0].sla if chain else pacing.default_sla(needs_person)
    elif node.rules.max_blocked:
        limit = node.rules.max_blocked
    elif named := (
        what.deadline or what.next_check_at or (what.dependency and what.dependency.health.cool_until)
    ):
        # A default never cuts short a first wait that the server or the author named.
        limit = max(limit, named - tx.now + pacing.default_sla(needs_person))
    return tx.now + limit - time_blocked(tx, node, Cause.key == cause.key)


def time_blocked(tx: Transaction, node: Node, *conditions: Any) -> timedelta:
    """Of the node's ended blocks since it last got further. Moving between causes resets no clock."""
    spans = tx.session.execute(
        select(Block.since, Block.ended_at)
        .join(Cause)
        .where(Block.node_id == node.id, Block.since >= node.progress_at, *conditions)
    )
    return sum((end - start for start, end in spans if end), timedelta(0))


def stand_down(tx: Transaction, block: Block) -> None:
    """If this is a canary, it has shown nothing yet, or never will. Another gets its turn."""
    if block.canary and block.cause.kind == "credential":
        block.cause.next_check_at = tx.now + pacing.MIN_RECHECK
    block.canary = False


def end(tx: Transaction, block: Block, outcome: str, *, note: str | None = None) -> None:
    """End a block whose cause is locked. The last one closes the cause, and ``note`` says how."""
    cause = block.cause
    block.ended_at, block.outcome, block.waiting, block.parked_at = tx.now, outcome, False, None
    if cause.leader_id == block.id:
        cause.leader_id = None
    if cause.kind == "question" and outcome not in ("passed", "approved", "rejected", "timed_out"):
        _take_down_question(tx, block)
    text = f"The block ended after {span(tx.now - block.since)}: {outcome.replace('_', ' ')}."
    tx.record("unblocked", text, node=block.node, cause=cause)
    if outcome == "passed":
        cause.probe_passed = False  # It was right, so a later error is a new outage.
    if block.canary and outcome == "passed" and cause.kind in ("credential", "trigger"):
        clear(tx, cause)
    elif outcome != "passed":
        stand_down(tx, block)
    if tx.session.scalar(open_on(cause).limit(1)) is None:
        has_cleared = cause.cleared or outcome in ("passed", "at_fault")
        close(tx, cause, block.node, note or (_CLEARED if has_cleared else None))
    elif cause.cleared and cause.told and _is_last_with_notifiers(tx, block):
        # None of those left could carry the all-clear. After it, more trouble is a new cause.
        cause.open_key = None
        escalations.note_closed(tx, cause, block.node, _CLEARED)


def _is_last_with_notifiers(tx: Transaction, block: Block) -> bool:
    chain, alike = block.cause.chain, open_on(block.cause, Block.chain_key == block.chain_key)
    return bool(chain and chain.key == block.chain_key) and tx.session.scalar(alike.limit(1)) is None


def _take_down_question(tx: Transaction, block: Block) -> None:
    asked = select(Question).where(
        Question.node_id == block.node_id, Question.status == "open", ~Question.withdrawn
    )
    for question in tx.all(asked):
        question.withdrawn = True
        tx.airflow.close_request(block.node.address, question.options)


def close(tx: Transaction, cause: Cause, by: Node | None, note: str | None) -> None:
    cause.closed_at, cause.open_key = tx.now, None
    escalations.note_closed(tx, cause, by, note)


def clear(tx: Transaction, cause: Cause, *conditions: Any, fired: bool = False) -> None:
    """The cause is gone: release its waiters."""
    cause.cleared, cause.leader_id, cause.next_check_at = True, None, None
    released = tx.all(waiters(cause, *conditions))
    release(released, tx.now)
    for block in released:
        block.fired = fired
    if released:
        tx.record("cleared", f"Cleared. Releasing {len(released)} in growing waves.", cause=cause)


def release(blocks: list[Block], at: datetime, *, ahead: int = 0) -> None:
    for position, block in enumerate(blocks, ahead):
        block.next_check_at = at + pacing.wave_delay(position)


def poke(tx: Transaction, block: Block) -> None:
    """Have the task ask the ledger again, though its block is not over."""
    block.wake_by = tx.now
