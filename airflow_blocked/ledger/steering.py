"""Which waiter of a shared cause leads, and when the others go."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import case, func, or_, select

from airflow_blocked.core import breaker, pacing
from airflow_blocked.ledger import blocks, dependencies
from airflow_blocked.ledger.tables import Block, Cause, Dependency, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

STEERED = ("dependency", "capacity", "credential", "trigger")


def steer(tx: Transaction, cause: Cause, arriving: Block | None = None) -> None:
    """Bring a locked cause's waiters in line with what is known. ``arriving`` is about to park."""
    if cause.kind == "capacity" and cause.dependency:
        _fill_places(tx, cause, cause.dependency)
    elif cause.kind == "dependency" and cause.dependency:
        _steer_dependency(tx, cause, cause.dependency, arriving)
    elif cause.kind in ("credential", "trigger") and not cause.cleared:
        canary_runs = any(block is not arriving for block in tx.all(blocks.open_on(cause, Block.canary)))
        if not canary_runs and (cause.kind == "trigger" or cause.credentials or cause.next_check_at):
            _lead(tx, cause, arriving)


def wants_watch(cause: Cause) -> bool:
    """Whether the leader should hold a trigger, if it can."""
    if cause.kind == "dependency":
        return bool(cause.dependency and cause.dependency.health.is_open) and not cause.probe_broken
    if cause.kind == "credential":
        return bool(cause.credentials) and not cause.next_check_at and not cause.probe_broken
    return cause.kind == "trigger"


def _steer_dependency(tx: Transaction, cause: Cause, dependency: Dependency, arriving: Block | None) -> None:
    health = dependency.health
    cooling = health.cooling(tx.now)
    not_resumed = Block.resumed_by.is_(None)
    if health.canary_at:
        cause.next_check_at = max(health.canary_at, cooling or health.canary_at)
        _lead(tx, cause, arriving)
        for block in tx.all(blocks.waiters(cause, not_resumed, Block.next_check_at.is_not(None))):
            if block.id != cause.leader_id:
                block.next_check_at = None
        return

    cause.leader_id, cause.next_check_at = None, cooling
    start = cooling or tx.now
    _close_up_turns(tx, cause, dependency, start)
    held = Block.next_check_at.is_(None)
    early = tx.all(
        blocks.waiters(cause, not_resumed, or_(held, Block.next_check_at < start) if cooling else held)
    )
    if early:
        queued = blocks.waiters(cause, Block.next_check_at >= start).subquery()
        blocks.release(early, start, ahead=tx.session.scalar(select(func.count()).select_from(queued)) or 0)


def _close_up_turns(tx: Transaction, cause: Cause, dependency: Dependency, start: datetime) -> None:
    """The turns of tasks that have been cancelled or cleared go to those behind them."""
    health, interval = dependency.health, dependency.limits.interval
    if not (interval and health.next_turn):
        return
    free = breaker.earliest_start(health, dependency.limits, start)
    far = free + interval + pacing.LEAD_PATIENCE
    if health.next_turn <= far or tx.session.scalar(
        blocks.waiters(cause, Block.next_check_at <= far).limit(1)
    ):
        return
    health = replace(health, next_turn=None)
    for block in tx.all(blocks.waiters(cause, Block.next_check_at > far)):
        health, turn = breaker.book_turn(health, interval, free)
        block.next_check_at = max(turn - pacing.RATE_LEAD, start)
    dependency.health = health


def _lead(tx: Transaction, cause: Cause, arriving: Block | None) -> None:
    former = tx.session.scalar(blocks.waiters(cause, Block.id == cause.leader_id))
    leader = former if former and (former is arriving or _still_leads(tx, former)) else None
    if arriving and not arriving.manual and _takes_over(cause, arriving, leader):
        leader = arriving
    leader = leader or _elect(tx, cause)
    if former and former is not leader and not former.resumed_by:
        former.next_check_at, former.watching = None, False
    cause.leader_id = leader.id if leader else None
    if leader and not leader.resumed_by:
        leader.next_check_at = _turn(tx, cause, leader, is_new=leader is not former)
        idle_watcher = leader.can_watch and not leader.watching and leader.parked_at
        if idle_watcher and leader is not arriving and wants_watch(cause) and cause.kind != "trigger":
            blocks.poke(tx, leader)


def _takes_over(cause: Cause, arriving: Block, leader: Block | None) -> bool:
    """A task that is awake anyway saves the launch that it would take to give the trigger to another."""
    if leader and leader.watching:
        return False
    if cause.kind == "trigger":
        return arriving.can_watch or arriving.canary or not leader
    return arriving.can_watch and wants_watch(cause)


def _turn(tx: Transaction, cause: Cause, leader: Block, *, is_new: bool) -> datetime | None:
    if cause.next_check_at:
        # A leader's lateness counts from its own election.
        return max(cause.next_check_at, tx.now if is_new else min(leader.next_check_at or tx.now, tx.now))
    if cause.kind == "trigger" and not leader.watching:
        return leader.next_check_at or tx.now  # Only its body can make the trigger.
    if cause.kind == "credential" and not (leader.can_watch and wants_watch(cause)):
        return leader.next_check_at or tx.now + pacing.recheck(tx.now - cause.opened_at)
    return None


def _still_leads(tx: Transaction, leader: Block) -> bool:
    late = leader.next_check_at and leader.next_check_at + pacing.LEAD_PATIENCE < tx.now
    if late:
        leader.checked_at = tx.now  # To the back of the queue.
    plan = leader.node.plan
    return not late and not plan.suspended_by and (plan.is_test or not tx.airflow.is_paused(plan.dag_id))


def _able_waiters(tx: Transaction, cause: Cause, *conditions: object) -> list[Block]:
    """Those that could run if they were woken. The longest untried come first, and adopted tasks last."""
    query = blocks.waiters(cause, *conditions).join(Node).join(Plan).order_by(None)
    if not cause.is_test:
        query = query.where(Plan.dag_id.not_in(tx.airflow.paused_dag_ids()))
    order = (Block.adopted, case((Block.checked_at.is_(None), 0), else_=1), Block.checked_at, Block.id)
    return tx.all(query.where(Plan.suspended_by.is_(None)).order_by(*order).limit(100))


def _elect(tx: Transaction, cause: Cause) -> Block | None:
    return next(iter(_able_waiters(tx, cause)), None)


def _fill_places(tx: Transaction, cause: Cause, dependency: Dependency) -> None:
    on_the_way = tx.all(blocks.waiters(cause, Block.next_check_at > tx.now - pacing.LEAD_PATIENCE))
    places = dependency.limits.concurrency
    free = places - dependencies.holders(tx, dependency) - len(on_the_way) if places else None
    if free is None or free > 0:
        for block in _able_waiters(tx, cause, Block.next_check_at.is_(None))[:free]:
            block.next_check_at = tx.now
