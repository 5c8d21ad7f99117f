"""Admission to dependencies, and what nodes report of them."""

from __future__ import annotations

from datetime import datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import delete, select

from airflow_blocked.core import breaker, pacing
from airflow_blocked.core.breaker import Health
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.rules import Need
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import moment, plural, span
from airflow_blocked.core.verdict import Verdict
from airflow_blocked.ledger import blocks, plans
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Block, Cause, Dependency, Node, Place
from airflow_blocked.ledger.transaction import Transaction

#: A Dag's settings hold for this long after its last use of a dependency.
DECLARATION_LIFE = timedelta(days=7)
_LAST_OF_A_CROWD = 16


def lock_all(tx: Transaction, node: Node) -> list[Dependency]:
    """The node's dependencies, locked, with its Dag's settings noted."""
    scope = plans.scope_of(node.plan)
    needs = {fingerprint([scope, n.inferred and node.plan.dag_id, n.name]): n for n in node.rules.needs}
    return [_lock(tx, node, key, needs[key]) for key in sorted(needs)]


def _lock(tx: Transaction, node: Node, key: str, need: Need) -> Dependency:
    plan = node.plan
    dependency = tx.lock_or_add(
        select(Dependency).where(Dependency.key == key),
        lambda: Dependency(
            key=key,
            name=need.name,
            team=plan.team,
            dag_id=plan.dag_id if need.inferred else None,
            plan_id=plan.id if plan.is_test else None,
            health=Health(),
        ),
    )
    limits, seen_at = dependency.declared.get(plan.dag_id, (None, tx.now))
    if limits != need.limits or tx.now - seen_at > timedelta(hours=1):
        live = {dag: d for dag, d in dependency.declared.items() if tx.now - d[1] < DECLARATION_LIFE}
        dependency.declared = {**live, plan.dag_id: (need.limits, tx.now)}
    return dependency


def holders(tx: Transaction, dependency: Dependency, but: Node | None = None) -> int:
    """Places in use. Airflow says whether a holder still lives, so a dead one's place is free at once."""
    nodes = select(Node.id).join(Place).where(Place.dependency_id == dependency.id, Node.in_body)
    return tx.airflow.count_alive(nodes.where(Node.id != but.id) if but else nodes)


def earliest_start(tx: Transaction, needed: list[Dependency]) -> datetime:
    return max((breaker.earliest_start(d.health, d.limits, tx.now) for d in needed), default=tx.now)


def admit(
    tx: Transaction,
    node: Node,
    needed: list[Dependency],
    block: Block | None,
    start: datetime,
    *,
    forced: bool,
) -> Obstruction | None:
    """Take a start from each dependency, or from none, and say what is in the way."""
    for dependency in needed:
        limits = dependency.limits
        in_use = holders(tx, dependency, but=node) if limits.concurrency else 0
        if found := breaker.obstacle(dependency.health, limits, tx.now, holders=in_use, forced=forced):
            return _obstruction(tx, node, dependency, found, block)
    for dependency in needed:
        if block and dependency.health.is_open and block.cause.dependency_id == dependency.id:
            block.canary = True
        dependency.health = breaker.admitted(dependency.health, dependency.limits, start)
    if limited := [dependency for dependency in needed if dependency.limits.concurrency]:
        give_up_places(tx, node)
        tx.session.add_all(Place(dependency_id=dependency.id, node_id=node.id) for dependency in limited)
    return None


def is_routine_release(tx: Transaction, block: Block) -> bool:
    """
    Whether a waiter's success would be no news: its dependency has served again, and many wait behind it.

    Those last ones do report, which shows up a bad item among them, and they carry the all-clear.
    """
    dependency = block.cause.dependency
    if not (dependency and block.waiting and block.cause.cleared) or len(block.node.rules.needs) > 1:
        return False
    health = dependency.health
    if health.failures or dependency.limits.concurrency or (health.served_at or block.since) <= block.since:
        return False
    behind = blocks.waiters(block.cause, Block.chain_key == block.chain_key).with_only_columns(Block.id)
    return not block.canary and tx.session.scalar(behind.offset(_LAST_OF_A_CROWD).limit(1)) is not None


def give_up_places(tx: Transaction, node: Node) -> None:
    tx.session.execute(delete(Place).where(Place.node_id == node.id))


def _obstruction(
    tx: Transaction, node: Node, dependency: Dependency, found: breaker.Obstacle, block: Block | None
) -> Obstruction:
    health, limits, name = dependency.health, dependency.limits, repr(dependency.name)
    if found == "full":
        what = on(dependency, Reason.RESOURCE_CAPACITY, f"{name} allows {limits.concurrency} at once.")
        what.kind, what.condition = "capacity", f"a place at {name} is free"
        return what
    if found == "rate" and limits.interval and health.next_start:
        returning = block and block.cause.dependency_id == dependency.id
        turn = health.next_start
        if not returning or turn - tx.now >= pacing.MIN_RECHECK:
            dependency.health, turn = breaker.book_turn(health, limits.interval, tx.now)
        message = f"{name} allows one start every {span(limits.interval)}."
        what = on(dependency, Reason.EXTERNAL_RATE_LIMIT, message, turn - pacing.RATE_LEAD)
        what.condition = f"its turn at {name} comes"
        return what
    if cause := blocks.open_cause(tx, node.plan, "dependency", dependency.key):
        return met_by_others(tx, node, dependency, cause)
    if found == "open":
        message = f"{name} has failed {plural(health.failures, 'time')} in a row."
        return on(dependency, Reason.EXTERNAL_SERVICE_UNAVAILABLE, message)
    return on(dependency, Reason.EXTERNAL_RATE_LIMIT, f"{name} has asked for a pause.")


def on(dependency: Dependency, reason: Reason, message: str, at: datetime | None = None) -> Obstruction:
    """A wait for ``dependency``. With no time, steering gives it one."""
    if reason is Reason.EXTERNAL_RATE_LIMIT:
        until = at or dependency.health.cool_until
        condition = f"the limit of {dependency.name!r} lifts" + (f", at {moment(until)}" if until else "")
    else:
        condition = f"{dependency.name!r} answers again"
    return Obstruction(
        kind="dependency",
        identity=dependency.key,
        subject=dependency.name,
        reason=reason,
        message=message,
        condition=condition,
        next_check_at=at,
        dependency=dependency,
    )


def met_by_others(tx: Transaction, node: Node, dependency: Dependency, cause: Cause) -> Obstruction:
    what = on(dependency, cause.reason, blocks.hearsay(tx, node, cause))
    what.hearsay = True
    return what


def suspects(node: Node, needed: list[Dependency]) -> list[Dependency]:
    """Those that may have caused the node's outage error, the likeliest first. None means its own fault."""
    found = [d for d in needed if not breaker.clears_of_blame(d.health, node.first_outage_at)]
    return sorted(found, key=lambda d: d.health.served_at.timestamp() if d.health.served_at else 0)


def note_error(tx: Transaction, dependency: Dependency, verdict: Verdict) -> None:
    health = dependency.health
    if verdict.reason is Reason.EXTERNAL_SERVICE_UNAVAILABLE:
        health = breaker.failed(health, dependency.limits, tx.now)
    else:
        health = breaker.closed(health)  # Whoever refuses a request is up.
    if verdict.retry_after:
        health = breaker.cooled(health, tx.now + verdict.retry_after)
        if verdict.reason is Reason.EXTERNAL_RATE_LIMIT:
            health = breaker.throttled(health)
    dependency.health = health


def note_success(tx: Transaction, node: Node, needed: list[Dependency]) -> None:
    for dependency in needed:
        before = dependency.health
        dependency.health = breaker.served(before, node.went_at or tx.now, tx.now)
        if before.failures and not dependency.health.failures:
            recover(tx, node, dependency)
        if before.cooling(tx.now + pacing.WARY_GAP):
            _end_pause_if_disproved(tx, node, dependency)


def _end_pause_if_disproved(tx: Transaction, node: Node, dependency: Dependency) -> None:
    """A task that a person has resumed has got through, though the server had named a later time."""
    block = blocks.peek(tx, node)
    if block and block.canary and block.cause.dependency_id == dependency.id:
        dependency.health = replace(dependency.health, cool_until=None)
        blocks.clear(tx, tx.lock_cause(block.cause))


def recover(tx: Transaction, node: Node, dependency: Dependency) -> None:
    """Close the breaker, and release those that wait for the outage to end."""
    dependency.health = breaker.closed(dependency.health)
    if cause := blocks.open_cause(tx, node.plan, "dependency", dependency.key):
        held = Block.next_check_at.is_(None) | (Block.reason == Reason.EXTERNAL_SERVICE_UNAVAILABLE)
        blocks.clear(tx, cause, held)
