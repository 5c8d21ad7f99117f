"""A node's budgets, its deadline and its end."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import delete, select

from airflow_blocked.core import budgets
from airflow_blocked.core.budgets import Account, Budget, Decision
from airflow_blocked.core.checkpoint import Checkpoint, SideEffect
from airflow_blocked.core.protocol import Fail, Granted, PayRetry
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import moment, span, storable
from airflow_blocked.ledger import blocks, dependencies, effects, escalations, journal, plans, questions
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Block, Effect, Node, Wait
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import TaskView


def account(node: Node, *, heard: bool | None = None) -> Account:
    plan, chain = node.plan, blocks.chain_for(node)
    return Account(
        node=node.rules,
        plan=plan.rules,
        retries=node.retries,
        crashes=node.crashes,
        plan_retries=plan.retries,
        plan_extra=plan.extra_retries,
        heard=bool(chain and chain.heard) if heard is None else heard,
    )


def owner(node: Node) -> str:
    chain = blocks.chain_for(node)
    return chain.levels[0].owner if chain else node.rules.owner


def pay(node: Node, decision: Decision) -> None:
    if decision.pays == "crash":
        node.crashes += 1
    elif decision.pays == "retry":
        node.retries += 1
        node.plan.retries += not node.rules.exempt


def pay_step_retry(tx: Transaction, node: Node, command: PayRetry) -> Granted:
    books = account(node)
    if books.plan_budget is not None and books.plan_retries >= books.plan_budget:
        return Granted(None)
    node.step_retries += 1
    node.plan.retries += not node.rules.exempt
    tx.tell(node, "retry", storable(command.text, 2000))
    return Granted(budgets.jittered(command.delay, command.jitter, tx.roll()))


def out_of_budget(node: Node, spent: Budget, message: str) -> Obstruction:
    """The block of a node that has asked its owner for another retry."""
    shared = spent == "retry_budget"
    return Obstruction(
        kind="budget" if shared else "own",
        subject=f"the retry budget of {node.plan.dag_id}" if shared else "",
        reason=Reason.POLICY_GUARDRAIL,
        message=f"{account(node).describe(spent).capitalize()}. {message}",
        condition="a person resumes it, which grants one retry" + (", or raises the budget" * shared),
        manual=True,
    )


def deadline(node: Node) -> datetime | None:
    own = node.started_at + node.rules.total_timeout if node.rules.total_timeout else None
    return min(
        filter(None, (own, node.rules.deadline, None if node.rules.exempt else node.plan.deadline)),
        default=None,
    )


def fail_if_late(tx: Transaction, node: Node) -> Fail | None:
    at = deadline(node)
    if at is None or tx.now < at:
        return None
    if at == node.plan.deadline and node.plan.rules.timeout:
        return fail(
            tx, node, "plan_timeout", f"the plan's timeout of {span(node.plan.rules.timeout)} has run out"
        )
    if at == node.rules.deadline:
        return fail(tx, node, "total_timeout", f"its deadline, {moment(at)}, has passed")
    return fail(tx, node, "total_timeout", f"its total_timeout of {span(at - node.started_at)} has run out")


def fail(tx: Transaction, node: Node, ending: str, why: str) -> Fail:
    """Decide that the node fails. It does so in a worker, where Airflow runs its callbacks."""
    cancelled = ending in ("cancelled", "fail_fast")
    block = blocks.current(tx, node)
    finish(tx, node, NodeState.CANCELLED if cancelled else NodeState.FAILED, ending, why)
    node.doomed = True
    escalations.note_failure(
        tx, node, block.cause.chain if block and block.own_chain else blocks.chain_for(node)
    )
    return Fail()


def stay_failed(tx: Transaction, node: Node) -> Fail:
    if node.note and node.note not in tx.lines:
        tx.lines.append(node.note)
    return Fail()


def finish(tx: Transaction, node: Node, state: NodeState, ending: str | None = None, why: str = "") -> None:
    plan = node.plan
    if block := blocks.current(tx, node):
        went_through = not block.waiting and ending in (None, "skipped", "not_retryable")
        blocks.end(tx, block, "passed" if went_through else ending or "marked_success")
    effects.doubt_those_of(tx, node)
    if node.rules.needs:
        dependencies.give_up_places(tx, node)
    node.state, node.ending, node.has_continuation = state, ending, False
    if ending is None:
        node.note = node.reason = None
        tx.record("succeeded", "Succeeded.", node=node)
        return
    node.in_body = False
    node.note = storable(f"{state.capitalize()}: {why.rstrip('.')}.", 2000)
    tx.tell(node, state, node.note)
    if state is NodeState.FAILED and plan.rules.fail_fast and not plan.stop and not node.rules.exempt:
        plan.stop, plan.stop_note = "fail_fast", f"the plan fails fast, and {node.label} has failed"


def note_clear(tx: Transaction, node: Node, task: TaskView) -> None:
    """A person has cleared the task: it gets a fresh budget, and the plan a fresh clock."""
    if block := blocks.current(tx, node):
        blocks.end(tx, block, "cleared")
    plans.refund(node)
    recomputes = node.state is NodeState.SUCCEEDED
    if recomputes or node.undone:
        journal.erase(tx, [node.id])
        node.artifacts = ()
    else:
        journal.mark(tx, node, "cleared")
    questions.withdraw(tx, node, approved_too=recomputes or node.undone)
    effects.doubt_those_of(tx, node)
    if not (node.clear_seen or node.rules.exempt):
        plans.reopen(tx, node.plan)  # A clear may leave the run itself untouched.
    node.clear_seen = False
    tx.session.execute(delete(Wait).where(Wait.node_id == node.id))
    tx.record("cleared", "Cleared: the budget is whole again.", node=node)
    node.state, node.max_tries = NodeState.PENDING, task.max_tries
    node.retries = node.crashes = node.skipped_rechecks = 0
    node.ending = node.note = node.reason = node.debt = None
    node.went_at = node.first_outage_at = node.retry_at = node.deadline = None
    node.doomed = node.was_ready = node.in_body = node.parked = node.has_continuation = node.undone = False


def lose_try(tx: Transaction, node: Node) -> bool:
    """Settle the next try that ended with no report. True if the task should come back at once."""
    node.accounted_try += 1
    effects.doubt_those_of(tx, node)
    if node.doomed:
        return True
    if node.state in (NodeState.BLOCKED, NodeState.DEFERRED) and not node.in_body:
        text = f"Airflow failed try {node.accounted_try} while it was parked. That costs nothing."
        tx.tell(node, "false_failure", text)
        return True

    books = account(node)
    decision = budgets.after_crash(books, in_body=node.in_body)
    pay(node, decision)
    text = f"Try {node.accounted_try} ended with no report."
    if decision.action == "fail" and decision.spent:
        fail(tx, node, decision.spent, f"{books.describe(decision.spent)}. {text}")
        return True
    if block := blocks.current(tx, node):
        blocks.stand_down(tx, block)
    node.state, node.in_body, node.debt = NodeState.RETRY_WAIT, False, decision.spent
    paid = f"crash {node.crashes} of {node.rules.crashes}" if decision.pays == "crash" else "a retry"
    tx.tell(node, "crashed", f"{text} It counts as {paid}.")
    return decision.action == "hold"


def note_progress(tx: Transaction, node: Node) -> None:
    """What blocked the node has got through, or the node has run for long, so its block is past."""
    found = blocks.peek(tx, node)  # First, as a query would write the node's changes early.
    node.progress_at, node.first_outage_at = tx.now, None
    if found and not found.waiting and found.cause.kind != "question":
        dependencies.lock_all(tx, node)
        if block := blocks.current(tx, node):
            if block.canary and block.cause.dependency:
                dependencies.recover(tx, node, block.cause.dependency)
            blocks.end(tx, block, "passed")


def checkpoint(tx: Transaction, node: Node, block: Block | None) -> Checkpoint:
    plan, waiting = node.plan, block if block and block.waiting else None
    made = (
        select(Effect).where(Effect.node_id == node.id, Effect.status != "absent").order_by(Effect.id.desc())
    )
    latest = tx.all(made.limit(journal.IN_CHECKPOINT)) if node.has_effects else []
    return Checkpoint(
        plan_id=f"{plan.dag_id}/{plan.first_run_id}",
        generation=plan.generation,
        node_id=node.label,
        attempt_id=node.attempt_id,
        input_hash=node.input_hash,
        artifacts=list(node.artifacts),
        side_effects=[SideEffect(name=e.name, key=e.label, status=e.status) for e in reversed(latest)],
        retry_count=node.retries,
        blocked_reason=node.reason,
        resume_condition=waiting.condition if waiting else None,
    )
