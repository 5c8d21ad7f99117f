"""What people on call can do. Each action returns a sentence that says what it did."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from sqlalchemy import select

from airflow_blocked.core import values
from airflow_blocked.core.graph import Key
from airflow_blocked.core.protocol import Refusal
from airflow_blocked.core.text import moment, plural
from airflow_blocked.ledger import blocks, journal, layouts, lookup, nodes, plans, reconcile, signals, waking
from airflow_blocked.ledger.tables import Block, Cause, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

MAX_PAYLOAD_BYTES = 64 * 1024


def audit(tx: Transaction, action: str, text: str, actor: str, about: Plan | Block | Cause) -> str:
    if isinstance(about, Block):
        tx.record(action, text, node=about.node, cause=about.cause, actor=actor)
        tx.airflow.audit(action, text, actor, *about.node.address)
    elif isinstance(about, Plan):
        tx.record(action, text, plan=about, actor=actor)
        tx.airflow.audit(action, text, actor, about.dag_id, about.run_id)
    else:
        tx.record(action, text, cause=about, actor=actor)
        tx.airflow.audit(action, text, actor)
    return text


def checked_payload(payload: Any) -> Any:
    if len(json.dumps(payload, allow_nan=False, ensure_ascii=False).encode()) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"The value is over the limit of {MAX_PAYLOAD_BYTES:,} bytes.")
    return payload


def lock_node(tx: Transaction, block: Block) -> None:
    reconcile.node_with_task(tx, reconcile.lock(tx, block.node))


def lock_open(tx: Transaction, block: Block) -> Block:
    lock_node(tx, block)
    tx.lock_cause(block.cause)
    if ended_at := tx.lock(block).ended_at:
        outcome = (block.outcome or "").replace("_", " ")
        raise Refusal(f"Block {block.public_id} ended at {moment(ended_at)} ({outcome}).")
    if not block.waiting:
        raise Refusal(f"Block {block.public_id} is not waiting: its task is trying again now.")
    return block


def _set_going(tx: Transaction, waiting: list[Block], actor: str | None) -> None:
    blocks.release(waiting, tx.now)
    for block in waiting:
        block.resumed_by = actor
        waking.wake(tx, block)


def _check_resumable(tx: Transaction, cause: Cause) -> None:
    if cause.kind == "question":
        raise Refusal("resume never approves. Use `airflow blocked approve` or `reject`.")
    if cause.kind == "suspension":
        raise Refusal("The whole plan is suspended. Resume it by its Dag id and run id.")
    if cause.kind in blocks.NOT_RESUMABLE:
        block = tx.session.scalar(blocks.open_on(cause).limit(1))
        raise Refusal(f"{cause.message} It goes on when {block.condition if block else 'that is mended'}.")


def resume_block(tx: Transaction, block: Block, actor: str, *, fresh: bool = False) -> str:
    _check_resumable(tx, lock_open(tx, block).cause)
    if fresh:
        journal.drop_steps(tx, block.node)
    _set_going(tx, [block], actor)
    return audit(tx, "resume", f"Resumed {block.node.label}{', from its start' * fresh}.", actor, block)


def resume_node(tx: Transaction, node: Node, actor: str, *, fresh: bool = False) -> str:
    """A blocked task goes on. A failed one is cleared with its descendants; with ``fresh``, any ended one."""
    task = tx.airflow.task(node.address)
    if task and (task.has_failed or (fresh and task.has_ended)):
        return _clear(tx, node.plan.dag_id, node.plan.run_id, [task.key], actor, fresh=fresh)
    return resume_block(tx, lookup.block_of(tx, node), actor, fresh=fresh)


def resume_cause(tx: Transaction, cause: Cause, actor: str, dag_ids: Collection[str] | None = None) -> str:
    """With ``dag_ids``, the tasks of other Dags wait on."""
    if closed_at := tx.lock_cause(cause).closed_at:
        raise Refusal(f"Cause {cause.public_id} ended at {moment(closed_at)}.")
    _check_resumable(tx, cause)
    theirs = [] if dag_ids is None else [Block.dag_id.in_(dag_ids)]
    waiting = tx.all(blocks.open_on(cause, Block.waiting, *theirs).order_by(Block.id))
    _set_going(tx, waiting, actor)
    return audit(tx, "resume", f"Resumed {plural(len(waiting), 'task')}.", actor, cause)


def fail_block(tx: Transaction, block: Block, actor: str, why: str | None = None) -> str:
    node = lock_open(tx, block).node
    block.next_check_at = None
    waking.wake(tx, block)
    said = f" ({why})" if why else ""
    nodes.fail(tx, node, "failed_by_person", f"{actor} failed it{said}. It was blocked: {block.message}")
    return audit(tx, "fail", f"Failed {node.label}{said}.", actor, block)


def _live_plan(tx: Transaction, dag_id: str, run_id: str) -> Plan:
    run = plans.find_run(tx, dag_id, run_id)
    if run.has_ended:
        raise Refusal(f"Run {run_id!r} of {dag_id!r} has ended ({run.state}).")
    return plans.lock(tx, run)


def suspend(tx: Transaction, dag_id: str, run_id: str, actor: str) -> str:
    plan = _live_plan(tx, dag_id, run_id)
    if not tx.airflow.dag(dag_id, run_id).guarded:
        raise Refusal(f"Dag {dag_id!r} has no guarded task, so nothing would wait. Pause it instead.")
    if plan.suspended_by:
        raise Refusal(f"{plan.suspended_by} has already suspended this plan.")
    plan.suspended_by = actor
    return audit(tx, "suspend", "Suspended: the plan starts nothing more until it is resumed.", actor, plan)


def resume_plan(tx: Transaction, dag_id: str, run_id: str, actor: str, *, fresh: bool = False) -> str:
    """Lift a suspension; else clear the failed nodes and their descendants."""
    run = plans.find_run(tx, dag_id, run_id)
    known = plans.find(tx, run)
    if known and known.suspended_by and not run.has_ended:
        plan = plans.lock(tx, run)
        plan.suspended_by = None
        if cause := blocks.open_cause(tx, plan, "suspension"):
            _set_going(tx, tx.all(blocks.open_on(cause).order_by(Block.id)), None)
        return audit(tx, "resume", "The plan is no longer suspended.", actor, plan)

    failed = [task.key for task in tx.airflow.tasks(dag_id, run_id) if task.has_failed]
    if not failed:
        raise Refusal(
            "This plan is not suspended, and no task of it has failed. To resume a block, give its id."
        )
    return _clear(tx, dag_id, run_id, failed, actor, fresh=fresh)


def _clear(tx: Transaction, dag_id: str, run_id: str, keys: list[Key], actor: str, *, fresh: bool) -> str:
    known = lookup.nodes_of(tx, dag_id, run_id)
    undone = [key for key, node in known.items() if node.undone]
    chosen = lookup.graph(tx, dag_id, run_id).with_descendants([*keys, *undone])
    # Before the plan's lock, as this waits for Airflow's rows.
    cleared = tx.airflow.clear(dag_id, run_id, chosen)
    plan = plans.lock(tx, plans.find_run(tx, dag_id, run_id))
    plan.suspended_by = None
    layouts.advance(tx, plan)
    for key in chosen & known.keys() if fresh else ():
        journal.drop_steps(tx, tx.lock(known[key]))
    what = "the failed, the undone" if undone else "the failed"
    return audit(
        tx, "resume", f"Cleared {plural(cleared, 'task')}: {what}, and those after them.", actor, plan
    )


def cancel(tx: Transaction, dag_id: str, run_id: str, actor: str) -> str:
    plan = _live_plan(tx, dag_id, run_id)
    plan.stop, plan.stop_note = "cancelled", f"{actor} cancelled the plan"
    plans.stop_tasks(tx, plan)
    reconcile.run_with_tasks(tx, dag_id, run_id)
    return audit(tx, "cancel", "Cancelled. Teardowns still run.", actor, plan)


def signal(tx: Transaction, dag_id: str, run_id: str, name: str, payload: Any, actor: str) -> str:
    values.name("name", name)
    checked_payload(payload)
    plan = _live_plan(tx, dag_id, run_id)
    number = signals.send(tx, plan, name, payload)
    cause = signals.open_cause(tx, plan, name, number)
    waiting = tx.all(blocks.waiters(cause)) if cause else []
    for block in waiting:
        waking.wake(tx, block)
    heard = f"to {plural(len(waiting), 'waiting task')}" if waiting else "and kept for whoever waits for it"
    again = f" (number {number} of that name)" if number > 1 else ""
    return audit(tx, "signal", f"The signal {name!r}{again} was sent {heard}.", actor, plan)


def add_retries(tx: Transaction, dag_id: str, run_id: str, retries: int, actor: str) -> str:
    values.count("retries", retries, least=1)
    plan = plans.lock(tx, plans.find_run(tx, dag_id, run_id))
    if plan.rules.retry_budget is None:
        raise Refusal("This plan has no retry budget to raise.")
    plan.extra_retries += retries
    total = plan.rules.retry_budget + plan.extra_retries
    indebted = select(Node).where(Node.plan_id == plan.id, Node.debt == "retry_budget", ~Node.doomed)
    for node in tx.all(indebted.order_by(Node.id).limit(max(total - plan.retries, 0))):
        if block := blocks.current(tx, reconcile.lock(tx, node)):
            block.next_check_at = tx.now
            waking.wake(tx, block)
    return audit(
        tx, "budget", f"The retry budget is now {total}, of which {plan.retries} are spent.", actor, plan
    )
