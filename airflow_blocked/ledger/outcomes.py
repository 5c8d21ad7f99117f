"""What the ledger does when a body has stopped."""

from __future__ import annotations

from datetime import datetime, timedelta

from airflow_blocked.core import budgets, pacing
from airflow_blocked.core.budgets import Decision
from airflow_blocked.core.protocol import Done, Failure, Noted, Order, Report, RetryLater
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import moment, span
from airflow_blocked.ledger import (
    blocks,
    credentials,
    dependencies,
    effects,
    escalations,
    journal,
    limits,
    nodes,
    parking,
    questions,
    signals,
    steering,
)
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Block, Dependency, Node
from airflow_blocked.ledger.transaction import Transaction

_OF_A_DEPENDENCY = (Reason.EXTERNAL_SERVICE_UNAVAILABLE, Reason.EXTERNAL_RATE_LIMIT)
_CONDITIONS = {
    Reason.MISSING_INPUT: "the input is there",
    Reason.UPSTREAM_DEPENDENCY: "the upstream succeeds",
    Reason.EXTERNAL_RATE_LIMIT: "the limit lifts",
    Reason.EXTERNAL_SERVICE_UNAVAILABLE: "the service answers again",
    Reason.RESOURCE_CAPACITY: "capacity is free",
}


def done(tx: Transaction, node: Node, command: Done) -> Noted:
    needed = dependencies.lock_all(tx, node)
    if command.outcome == "skipped":
        nodes.finish(tx, node, NodeState.CANCELLED, "skipped", "the task skipped itself")
        return Noted()
    if command.outcome == "deferred":
        # Its trigger may be what makes the call, so nothing is known yet, and a block's clock runs on.
        node.state, node.has_continuation = NodeState.DEFERRED, False
        return Noted()
    if command.outcome == "put_off":
        # The task's own retry policy has rescheduled it after an error, which shows nothing to be mended.
        if block := blocks.current(tx, node):
            blocks.stand_down(tx, block)
        node.state, node.in_body, node.has_continuation = NodeState.DEFERRED, False, False
        return Noted()
    dependencies.note_success(tx, node, needed)
    credentials.note_success(node)
    if command.outcome == "succeeded":
        nodes.finish(tx, node, NodeState.SUCCEEDED)
        return Noted()
    nodes.note_progress(tx, node)
    node.state, node.in_body, node.has_continuation = NodeState.DEFERRED, False, False
    return Noted()


def report(tx: Transaction, node: Node, command: Report) -> Order:
    failure, verdict = command.failure, command.failure.verdict
    needed = dependencies.lock_all(tx, node)
    block = blocks.current(tx, node)
    if node.doomed:
        return nodes.stay_failed(tx, node)
    node.reason = verdict.reason or (block.reason if block and block.waiting else None)
    suspects, at_fault = _blame(tx, node, needed, failure)
    if late := nodes.fail_if_late(tx, node):
        return late

    chain = blocks.chain_for(node, failure.escalation, suspects[0] if suspects else None)
    books = nodes.account(node, heard=bool(chain and chain.heard))
    decision = budgets.after_failure(books, failure, at_fault=at_fault, roll=tx.roll())
    if at_fault:
        tx.lines.append("Its dependency has served other tasks meanwhile, so this error is the task's own.")
        if block:
            blocks.end(tx, block, "at_fault")
    if decision.action == "fail":
        if decision.spent:
            return nodes.fail(
                tx, node, decision.spent, f"{books.describe(decision.spent)}. {failure.message}"
            )
        return nodes.fail(tx, node, "not_retryable", f"no retry can mend this. {failure.message}")

    nodes.pay(node, decision)
    # After a retry the job starts anew. After a block, the one that was submitted is still out there.
    is_block = verdict.reason and not at_fault and decision.action != "retry"
    node.has_continuation = bool(command.in_continuation and is_block and not verdict.from_trigger_event)
    if decision.action == "retry":
        if block and not block.ended_at:
            block.waiting = False
            blocks.stand_down(tx, block)
        node.state, node.in_body = NodeState.RETRY_WAIT, False
        return _retry(tx, node, decision.delay, failure)

    node.debt = decision.spent
    block = blocks.put(tx, node, _obstruction(tx, node, failure, decision, suspects, block, at_fault))
    block.checked_at = tx.now
    _note_return(tx, block, failure)
    if (decision.pays and not failure.trigger) or command.too_late_to_park:
        # A paid run is a try of its own to Airflow. The task parks when that one begins.
        block.canary = False
        escalations.advance(tx, block.cause)
        steering.steer(tx, block.cause)
        tx.lines.append(parking.describe(tx, block))
        return _retry(tx, node, decision.delay if decision.pays else timedelta(0), failure)
    return parking.park(tx, block, command.slept)


def _blame(
    tx: Transaction, node: Node, needed: list[Dependency], failure: Failure
) -> tuple[list[Dependency], bool]:
    """The dependencies that the error counts against, and whether it is the task's own."""
    reason = failure.verdict.reason
    if reason not in _OF_A_DEPENDENCY or failure.until or failure.trigger or failure.signal or not needed:
        return [], False
    suspects = needed
    if reason is Reason.EXTERNAL_SERVICE_UNAVAILABLE:
        suspects = dependencies.suspects(node, needed)
        node.first_outage_at = node.first_outage_at or tx.now
    for dependency in suspects:
        dependencies.note_error(tx, dependency, failure.verdict)
    return suspects, not suspects


def _note_return(tx: Transaction, block: Block, failure: Failure) -> None:
    cause = block.cause
    if cause.kind == "credential":
        credentials.note_denial(tx, block, failure)
    elif cause.probe_passed and cause.dependency and cause.dependency.health.is_open:
        cause.probe_broken = True
        cause.probe_note = "The probe passes but calls fail, so a canary tries instead."
    cause.cleared = False


def _retry(tx: Transaction, node: Node, delay: timedelta | None, failure: Failure) -> RetryLater:
    node.accounted_try, node.parked, node.deadline = node.try_number, False, nodes.deadline(node)
    if delay is not None and node.deadline:
        delay = min(delay, node.deadline - tx.now)
    node.retry_at = tx.now + (node.rules.native_delay if delay is None else delay)
    when = (
        "after the task's retry_delay" if delay is None else f"in {span(delay)}, at {moment(tx.now + delay)}"
    )
    attempt = node.retries + bool(node.debt)
    text = f"Attempt {attempt} of {node.rules.attempts} failed: {failure.message.rstrip('.')}."
    tx.tell(node, "retry", f"{text} Owner: {nodes.owner(node)}. Next attempt {when}.")
    return RetryLater(delay=timedelta(0) if tx.skips_time(node.plan) else delay)


def _obstruction(
    tx: Transaction,
    node: Node,
    failure: Failure,
    decision: Decision,
    suspects: list[Dependency],
    block: Block | None,
    at_fault: bool,
) -> Obstruction:
    reason = failure.verdict.reason
    blocks_by_itself = reason is not None and reason is not Reason.NON_RETRYABLE_ERROR and not at_fault
    # Only `resume` grants a retry, and it is refused for a block on an effect or a limit.
    if decision.spent and (failure.on or not (node.rules.adopted and blocks_by_itself)):
        return nodes.out_of_budget(node, decision.spent, failure.message)
    what = _natural(tx, node, failure, reason or Reason.NON_RETRYABLE_ERROR, suspects, block)
    what.chain = failure.escalation
    if decision.action == "hold":
        what.manual, what.next_check_at = True, None
        what.condition = "a person resumes it" + (", as it has no retry left" if decision.spent else "")
    return what


def _natural(
    tx: Transaction,
    node: Node,
    failure: Failure,
    reason: Reason,
    suspects: list[Dependency],
    block: Block | None,
) -> Obstruction:
    """What the failure waits for, budgets aside."""
    match failure.on:
        case ("question", key):
            return questions.obstruction(tx, node, key)
        case ("effect", key):
            return effects.obstruction(tx, key, failure.message)
        case ("limit", unit):
            return limits.obstruction(tx, node, unit, failure.message)
        case ("divergence", _):
            return journal.obstruction(node, failure.message)
    if failure.signal:
        return signals.obstruction(tx, node, failure.signal, failure)
    if failure.trigger:
        identity, name = failure.trigger
        return Obstruction(
            kind="trigger",
            identity=identity,
            subject=name,
            reason=reason,
            message=failure.message,
            condition=f"{name} fires",
        )
    hint = failure.verdict.retry_after
    named = failure.until or (None if hint is None else tx.now + hint)
    if suspects:
        dependency = suspects[0]
        steered = hint or dependency.health.is_open
        at = None if steered else _recheck_at(tx, reason, block, dependency.limits.recheck)
        return dependencies.on(dependency, reason, failure.message, at)
    if reason is Reason.CREDENTIAL_OR_PERMISSION_MISSING and not (named and failure.raised):
        return credentials.obstruction(node, failure)
    what = Obstruction(reason=reason, message=failure.message, condition="", by_design=failure.by_design)
    what.deadline = failure.deadline
    if named:
        what.next_check_at, what.condition = named, f"it is {moment(named)}"
    elif reason.needs_person:
        what.manual, what.condition = True, "a person resumes it"
    else:
        what.next_check_at, what.condition = _recheck_at(tx, reason, block), _CONDITIONS[reason]
        what.next_check_at = min(what.next_check_at, failure.deadline or what.next_check_at)
    return what


def _recheck_at(
    tx: Transaction, reason: Reason, block: Block | None, fixed: timedelta | None = None
) -> datetime:
    same = block if block and block.reason is reason else None
    if reason is Reason.EXTERNAL_RATE_LIMIT:
        return tx.now + pacing.throttle_backoff(same.checks if same else 0, tx.roll())
    return tx.now + pacing.recheck(tx.now - same.since if same else timedelta(0), fixed)
