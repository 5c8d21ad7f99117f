"""The answer to a task that asks whether its body may run."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from airflow_blocked.core import pacing
from airflow_blocked.core.budgets import Decision
from airflow_blocked.core.protocol import Check, Enter, Fail, Go, Order, Skip
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import span, storable
from airflow_blocked.ledger import (
    blocks,
    compensation,
    credentials,
    dependencies,
    journal,
    layouts,
    mail,
    nodes,
    parking,
    questions,
    steering,
)
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Block, Dependency, Node
from airflow_blocked.ledger.transaction import Transaction


def enter(tx: Transaction, node: Node, command: Enter) -> Order:
    needed = dependencies.lock_all(tx, node)
    block = blocks.current(tx, node)
    if tx.skips_time(node.plan):
        due = block.timer_at if block and block.waiting else None
        tx.skip_to(node.plan, max(due or tx.now, node.retry_at or tx.now))
    # The operator's own deferral has ended. Its job is under way, so only a deadline may stop it.
    continues = command.resumed and not node.parked
    if stop := _stop(tx, node, continues=continues):
        return stop
    if continues:
        return _go(tx, node, block, continues=True)

    overdue = False
    if block and block.waiting:
        block.parked_at = block.called_at = None
        # One that fell due in time, and was launched late, still has its run.
        was_due = block.resumed_by or (block.next_check_at and block.next_check_at < block.expires_at)
        overdue = block.expires_at <= tx.now and not was_due
        if overdue and block.cause.kind in steering.STEERED and (what := _suspension(node)):
            node.progress_at = tx.now  # It has not been let try, so that time does not count.
            return parking.park(tx, blocks.put(tx, node, what), command.slept)
        if overdue and (block.manual or not blocks.is_unheard(node, block.cause)):
            why = f"it has been blocked for too long ({span(tx.now - block.since)}). {block.message}"
            return nodes.fail(tx, node, "max_blocked", why)
        is_over = overdue or _is_over(tx, block, command)
        if isinstance(is_over, Check):
            return is_over
        if not is_over:
            if block.manual:
                block.next_check_at = None  # What a person had granted has been taken since.
            node.state = NodeState.DEFERRED if block.by_design else NodeState.BLOCKED
            return parking.park(tx, block, command.slept, has_trigger=False)
        if block.resumed_by:
            node.progress_at, block.canary = tx.now, True
            if block.cause.kind == "divergence":
                journal.mark(tx, node, "accepted")

    forced = overdue or bool(block and block.resumed_by)
    is_canary = bool(block and block.canary)
    if block and is_canary:
        blocks.stand_down(tx, block)
    if what := _unpaid(tx, node, block) or _suspension(node):
        return parking.park(tx, blocks.put(tx, node, what), command.slept)
    node.was_ready = node.was_ready or command.ready
    if node.rules.has_ready and not node.was_ready:
        node.state = NodeState.RUNNING
        if block:
            block.checks, block.canary = block.checks + 1, is_canary
        return Check(ready=True)
    start = dependencies.earliest_start(tx, needed)
    if held := _admit(tx, node, needed, block, start, forced=forced):
        return parking.park(tx, held, command.slept)
    if block and is_canary:
        block.canary = True
        if block.cause.kind == "credential":
            block.cause.next_check_at = None
    if tx.skips_time(node.plan):
        tx.skip_to(node.plan, start)
    return _go(tx, node, block, start=start)


def _stop(tx: Transaction, node: Node, *, continues: bool) -> Fail | Skip | None:
    if node.doomed:
        return nodes.stay_failed(tx, node)
    plan = node.plan
    if plan.compensated and not node.rules.exempt and (why := compensation.rearm(tx, plan)):
        return nodes.fail(tx, node, "compensated", why)
    if plan.stop and not node.rules.exempt and not (continues and plan.stop != "cancelled"):
        if plan.stop == "continued":
            nodes.finish(tx, node, NodeState.CANCELLED, "skipped", plan.stop_note or "")
            return Skip()
        return nodes.fail(tx, node, plan.stop, plan.stop_note or "")
    return nodes.fail_if_late(tx, node)


def _is_over(tx: Transaction, block: Block, command: Enter) -> bool | Check:
    """Whether the wait is over. A wake is only a hint."""
    cause = block.cause
    if block.resumed_by or block.canary or block.needs_body:
        return True
    if cause.kind == "question" and (question := questions.find(tx, block.node, cause.about)):
        if questions.absorb(tx, question):
            questions.show(tx, question)  # This may be a later try than the one that asked.
        block.next_check_at = questions.next_look(tx, question)
        return question.status != "open"
    if cause.kind == "suspension":
        return not block.node.plan.suspended_by
    if block.manual:
        return block.node.debt not in (None, "crashes") and not nodes.account(block.node).spent
    _note_probe(tx, block, command)
    leads = cause.leader_id == block.id
    if cause.kind == "credential" and leads:
        may_try = credentials.leader_may_try(tx, cause, command)
        if may_try is True:
            block.canary, cause.next_check_at = True, None
        elif may_try is False:
            block.next_check_at = None
        return may_try
    if cause.kind == "trigger" and leads:
        if command.probe_error:
            block.next_check_at = cause.next_check_at = tx.now + pacing.recheck(tx.now - cause.opened_at)
            return False
        # Only the body can make the trigger again, so any wake of the leader is a check.
        block.canary, cause.next_check_at = True, tx.now + pacing.recheck(tx.now - cause.opened_at)
        return True
    if block.next_check_at is None:
        return cause.kind in ("dependency", "capacity")  # Admission decides.
    is_due = block.next_check_at <= tx.now
    if is_due and leads and block.watching:
        cause.probe_note = f"The probe has not fired in {span(tx.now - block.since)}, so a canary tries too."
    return is_due


def _note_probe(tx: Transaction, block: Block, command: Enter) -> None:
    cause, dependency = block.cause, block.cause.dependency
    if not block.watching and cause.kind != "trigger":
        return
    if command.probe_error:
        cause.probe_broken = True
        cause.probe_note = storable(f"The probe failed, so a canary tries instead. {command.probe_error}")
        tx.tell(block.node, "probe_failed", cause.probe_note, cause)
        block.watching = False
        if dependency and dependency.health.is_open:
            at = tx.now + dependency.health.recheck(dependency.limits, tx.now)
            dependency.health = replace(dependency.health, canary_at=at)
    elif command.fired and cause.kind != "credential":
        if dependency:
            dependencies.recover(tx, block.node, dependency)
            cause.probe_passed = True
        else:
            blocks.clear(tx, cause, fired=True)
        block.next_check_at = tx.now


def _unpaid(tx: Transaction, node: Node, block: Block | None) -> Obstruction | None:
    """Pay for the retry that the node has been waiting for, or say that it must wait on."""
    if not node.debt:
        return None
    books = nodes.account(node)
    if (node.debt == "crashes" or books.spent) and not (block and block.resumed_by):
        return nodes.out_of_budget(node, node.debt, "")
    if node.debt != "crashes":
        if books.plan_budget is not None and books.plan_retries >= books.plan_budget:
            node.plan.extra_retries += 1
        nodes.pay(node, Decision("retry", pays="retry"))
    node.debt = None
    return None


def _suspension(node: Node) -> Obstruction | None:
    plan = node.plan
    if not plan.suspended_by or node.rules.exempt:
        return None
    return Obstruction(
        kind="suspension",
        subject=f"the suspension of {plan.dag_id}",
        reason=Reason.POLICY_GUARDRAIL,
        message=f"{plan.suspended_by} has suspended the plan.",
        condition="a person resumes the plan",
        manual=True,
    )


def _admit(
    tx: Transaction,
    node: Node,
    needed: list[Dependency],
    block: Block | None,
    start: datetime,
    *,
    forced: bool,
) -> Block | None:
    if not forced and (held := credentials.hold(tx, node, block)):
        return held
    what = dependencies.admit(tx, node, needed, block, start, forced=forced)
    return blocks.put(tx, node, what) if what else None


def _go(
    tx: Transaction,
    node: Node,
    block: Block | None,
    *,
    start: datetime | None = None,
    continues: bool = False,
) -> Go:
    start = max(start or tx.now, tx.now)
    fired = bool(block and block.fired)
    is_routine = dependencies.is_routine_release(tx, block) if block else not node.rules.needs
    if block and block.waiting:
        block.waiting = block.watching = False
        block.checks, block.checked_at, block.resumed_by = block.checks + 1, tx.now, None
        if block.cause.leader_id == block.id:
            block.cause.leader_id = None
        if block.cause.kind == "dependency" and not is_routine:
            steering.steer(tx, block.cause)
        tx.tell(node, "resumed", f"Going on after {span(tx.now - block.since)} on {block.reason}.")
        is_past = block.manual or block.by_design or block.cause.kind in ("capacity", "effect", "limit")
        if (is_past or is_routine) and not block.needs_body:
            blocks.end(tx, block, "passed")
    elif node.state is not NodeState.DEFERRED:
        tx.record("started", f"Attempt {node.retries + 1} started, as try {node.try_number}.", node=node)
    node.state, node.in_body, node.parked = NodeState.RUNNING, True, False
    node.went_at, node.deadline, node.reason = start, nodes.deadline(node), None
    return Go(
        now=tx.now,
        wait=start - tx.now,
        started_at=node.started_at,
        entry="resumed" if continues else "saved" if node.has_continuation else "start",
        time_left=node.deadline - tx.now if node.deadline else None,
        fired=fired,
        has_journal=node.has_journal or node.has_effects or node.plan.carried is not None,
        is_test=node.plan.is_test,
        may_end_quietly=is_routine
        and not (node.plan.denials or node.plan.is_test or layouts.has_children(tx, node)),
        expects_mail=bool(block and block.cause.told and not is_routine) or mail.is_waiting(tx, node),
    )
