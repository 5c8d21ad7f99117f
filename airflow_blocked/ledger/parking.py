"""How a blocked task waits: asleep in its worker, deferred or rescheduled."""

from __future__ import annotations

import json
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from airflow_blocked.core import pacing
from airflow_blocked.core.protocol import Fail, Park
from airflow_blocked.core.text import moment, sentence, span
from airflow_blocked.ledger import blocks, escalations, nodes, steering
from airflow_blocked.ledger.tables import Block, Node
from airflow_blocked.ledger.transaction import Transaction

#: So that a wait of exactly ``min_park`` parks, though a moment of it has passed.
_SLACK = timedelta(milliseconds=500)
_PLACE_POLL = timedelta(milliseconds=500)


def park(tx: Transaction, block: Block, slept: timedelta | None, *, has_trigger: bool = True) -> Park | Fail:
    """``has_trigger`` is false if the body, which makes the trigger of ``Blocked(until=)``, has not run."""
    node, cause = block.node, block.cause
    mode = _mode(tx, block)
    escalations.advance(tx, cause)
    patience = timedelta(0) if slept is None else tx.settings.min_park - slept
    block.watching = False
    block.can_watch = mode == "defer" and (cause.kind != "dependency" or _has_probe(node, cause.subject))
    if cause.kind == "capacity" and patience > _PLACE_POLL and _is_next_in_line(tx, block):
        block.next_check_at = tx.now + _PLACE_POLL
    could_lead = has_trigger or cause.kind != "trigger"
    steering.steer(tx, cause, arriving=block if could_lead else None)
    block.canary = False
    watch = _take_watch(tx, block) if could_lead else None
    if node.plan.is_test and (stop := _never_hang(tx, block)):
        return stop

    node.parked = True
    block.wake_by = min(filter(None, (block.expires_at, nodes.deadline(node))))
    block.timer_at = timer(tx, block)
    wait = max(block.timer_at - tx.now, timedelta(0))
    tx.lines.append(describe(tx, block))
    if tx.skips_time(node.plan):
        node.skipped_rechecks += 1
        wait = timedelta(0)
    elif wait + _SLACK < patience and not watch:
        return Park(mode="sleep", wait=wait)
    elif (soon := _letter_due_in(tx, block)) is not None and soon < patience:
        block.watching = False
        return Park(mode="sleep", wait=soon)
    elif not node.plan.is_test:
        wait = max(wait, tx.settings.min_park)
        block.parked_at, block.timer_at = tx.now, tx.now + wait
    return Park(
        mode=mode,
        wait=wait,
        watch=watch,
        dependency=cause.subject if watch == "probe" else None,
        credentials=cause.credentials if watch else (),
        credential_hash=cause.credential_hash if watch else None,
    )


def _letter_due_in(tx: Transaction, block: Block) -> timedelta | None:
    """Once parked, a task cannot be woken for a while. So the only one that could carry a letter stays up."""
    cause = block.cause
    if not (cause.escalate_at and block.chain_key) or cause.kind == "trigger":
        return None
    others = blocks.open_on(cause, Block.waiting, Block.chain_key.is_not(None), Block.id < block.id)
    return None if tx.session.scalar(others.limit(1)) else max(cause.escalate_at - tx.now, timedelta(0))


def _mode(tx: Transaction, block: Block) -> Literal["defer", "reschedule", "await_input"]:
    node = block.node
    if node.plan.is_test:
        return "reschedule"  # `dags test` runs a trigger inline, which would stall every other task.
    if block.cause.kind == "question":
        return "await_input"
    if node.rules.park == "auto":
        return "defer" if tx.airflow.is_running("triggerer") else "reschedule"
    return node.rules.park


def _has_probe(node: Node, name: str) -> bool:
    return any(need.has_probe and need.name == name for need in node.rules.needs)


def _is_next_in_line(tx: Transaction, block: Block) -> bool:
    """A few tasks wait for a place in their workers, so that short tasks need no second launch."""
    places = block.cause.dependency.limits.concurrency if block.cause.dependency else None
    polling = blocks.waiters(block.cause, Block.parked_at.is_(None), Block.id != block.id)
    return not block.node.plan.is_test and len(tx.all(polling)) < 2 * (places or 1)


def _take_watch(tx: Transaction, block: Block) -> Literal["probe", "trigger", "credential"] | None:
    cause = block.cause
    if cause.leader_id != block.id or not steering.wants_watch(cause):
        return None
    if cause.kind == "trigger":
        # With no triggerer the worker runs the trigger for a moment, at each recheck.
        block.watching = block.can_watch
        later = tx.now + pacing.recheck(tx.now - cause.opened_at)
        block.next_check_at = cause.next_check_at = None if block.watching else later
        return "trigger"
    if not block.can_watch:
        return None
    block.watching = True
    if dependency := cause.dependency:
        recheck = dependency.health.recheck(dependency.limits, tx.now)
        at = tx.now + pacing.PROBE_PATIENCE * recheck
        dependency.health = replace(dependency.health, canary_at=at)
        block.next_check_at = cause.next_check_at = max(at, dependency.health.cool_until or at)
        return "probe"
    return "credential"


def timer(tx: Transaction, block: Block) -> datetime:
    """When the task comes back if nothing wakes it."""
    at = block.next_check_at
    if at is None and not block.manual and (block.cause.is_test or not tx.watchdog_runs):
        recheck = pacing.recheck(tx.now - block.since)
        looks_for_itself = block.cause.is_test or not block.watching
        at = max(block.cause.next_check_at or tx.now, tx.now + recheck) if looks_for_itself else None
    at = at or tx.now + pacing.FALLBACK_TIMER
    unattended = block.cause.is_test or not tx.watchdog_runs
    return min(filter(None, (at, block.wake_by, block.cause.escalate_at if unattended else None)))


def _never_hang(tx: Transaction, block: Block) -> Fail | None:
    node, cause, settings = block.node, block.cause, tx.settings
    what = f"{block.reason}: {block.message}"
    if cause.kind == "question":
        script = json.dumps({"blocked_answers": {"*": "approve"}})
        why = f"a test run has nobody to ask. Script the answer, by key or for all: --conf '{script}'. {what}"
        return nodes.fail(tx, node, "needs_person", why)
    stuck = cause.kind in blocks.NOT_RESUMABLE and not block.next_check_at
    if (
        stuck
        or block.manual
        or (cause.kind == "credential" and not cause.next_check_at and not cause.cleared)
    ):
        why = f"only a person could clear this block, and a test run has none. {what}"
        return nodes.fail(tx, node, "needs_person", why)
    if tx.skips_time(node.plan):
        if node.skipped_rechecks < settings.test_max_rechecks:
            return None
        limit = f"{settings.test_max_rechecks} skipped rechecks ([blocked] test_max_rechecks)"
    else:
        gives_up_at = block.since + settings.test_max_blocked - blocks.time_blocked(tx, node)
        if (block.next_check_at or tx.now) < gives_up_at:
            return None
        limit = f"{span(settings.test_max_blocked)} ([blocked] test_max_blocked; skip_time jumps over waits)"
    if cause.kind == "signal":
        what += """ Script it with --conf '{"blocked_signals": {"NAME": PAYLOAD}}'."""
    return nodes.fail(tx, node, "test_limit", f"a test run waits for at most {limit}. {what}")


def next_check(block: Block) -> datetime | None:
    return None if block.manual else block.next_check_at or block.cause.next_check_at


def describe(tx: Transaction, block: Block) -> str:
    """The one line in the task's log."""
    at = next_check(block)
    check = f" Next check in {span(at - tx.now)}, at {moment(at)}." if at else ""
    if block.by_design:
        return f"Waiting until {block.condition}."
    owner = block.cause.owner if len(block.cause.dag_ids) == 1 else block.owner  # Never another Dag's.
    return (
        f"Blocked [{block.public_id}] on {block.reason}: {sentence(block.message)} "
        f"Owner: {owner}. Goes on when {block.condition}.{check}"
    )
