"""The actions by which people answer: acknowledge, approve, reject, settle an effect, raise a limit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from airflow_blocked.core import codec, values
from airflow_blocked.core.protocol import Forbidden, Refusal
from airflow_blocked.core.text import hide_secrets, moment, storable
from airflow_blocked.ledger import actions, blocks, compensation, effects, limits, plans, questions, waking
from airflow_blocked.ledger.tables import Block, Cause, Effect, Node, Plan
from airflow_blocked.ledger.transaction import Transaction


def acknowledge(tx: Transaction, cause: Cause, actor: str) -> str:
    if closed_at := tx.lock_cause(cause).closed_at:
        raise Refusal(f"Cause {cause.public_id} ended at {moment(closed_at)}.")
    if cause.acked_by:
        raise Refusal(f"{cause.acked_by} has already acknowledged {cause.public_id}.")
    cause.acked_by, cause.escalate_at = actor, None
    return actions.audit(
        tx, "ack", f"Acknowledged {cause.public_id}. It passes to nobody else.", actor, cause
    )


def answer(
    tx: Transaction,
    block: Block,
    *,
    approved: bool,
    actor: str,
    is_among: Callable[[Sequence[tuple[str, str]]], bool],
    comment: str | None = None,
) -> str:
    """``is_among`` is given the approvers' ids and names, if the question has any."""
    question = questions.last_of(tx, block)
    actions.lock_node(tx, block)
    questions.refuse_unless_open(tx, tx.lock(question))
    actions.lock_open(tx, block)
    if question.approvers and not is_among(question.approvers):
        names = ", ".join(name for _, name in question.approvers)
        raise Forbidden(f"{actor} is not among the approvers: {names}.")
    comment = storable(hide_secrets(comment)) if comment else None
    choice = question.options[0 if approved else 1]
    if not tx.airflow.give_answer(block.node.address, question.options, choice, actor, comment):
        raise Refusal("Someone else is answering this right now. Look again.")
    questions.decide(tx, question, "approved" if approved else "rejected", actor, comment)
    waking.wake(tx, block)
    text = questions.outcome(question)
    tx.airflow.audit("approve" if approved else "reject", text, actor, *block.node.address)
    return text


def _lock_effect(tx: Transaction, effect: Effect) -> Plan | None:
    plan = tx.session.scalar(plans.of_lineage(effect.lineage).limit(1))
    if plan:
        tx.lock(plan)
    effects.doubt_if_orphaned(tx, tx.lock(effect))
    return plan


def settle_effect(tx: Transaction, effect: Effect, *, happened: bool, actor: str, result: Any = None) -> str:
    """Say whether a change or an undo in doubt happened; for other input, whether it counts as done."""
    plan = _lock_effect(tx, effect)
    lacks_result = effect.status == "confirmed" and effect.result is None
    if not (effects.needs_person(effect) or lacks_result):
        raise Refusal(f"{effect.title} is not in doubt: it is {effect.status}.")
    what = f"The undo of {effect.title}" if effect.status == "undo_in_doubt" else effect.title
    if effect.status == "undo_in_doubt":
        effect.status = "confirmed"
        if happened:
            compensation.note_undone(tx, effect)
    elif effect.conflict:
        # The first call's receipt stands either way.
        effect.rulings = {**effect.rulings, effect.conflict: "same" if happened else "separate"}
        what, effect.conflict = f"{effect.title} with the other input", None
    elif not happened:
        effects.void(effect, "absent")
    else:
        effect.status, effect.confirmed_at = "confirmed", effect.confirmed_at or effect.started_at
        effect.problem = None
        if result is not None or effect.result is None:
            effect.result = tx.airflow.seal(codec.encode(actions.checked_payload(result)).decode())

    text = f"{what} {'happened, and is not repeated' if happened else 'did not happen, and will be made'}."
    return _note_ruling(tx, "settle", text, effect, plan, actor)


def redo_effect(tx: Transaction, effect: Effect, actor: str) -> str:
    """Void a receipt, so that the next task to reach the effect makes the change again."""
    plan = _lock_effect(tx, effect)
    if effect.status != "confirmed":
        raise Refusal(f"{effect.title} has no receipt to void: it is {effect.status.replace('_', ' ')}.")
    effects.void(effect, "absent")
    effect.rulings = {}
    text = f"The receipt of {effect.title} is void. The next task to reach it makes the change again."
    return _note_ruling(tx, "redo", text, effect, plan, actor)


def _note_ruling(
    tx: Transaction, action: str, text: str, effect: Effect, plan: Plan | None, actor: str
) -> str:
    effect.conflict_in = None
    for cause in blocks.open_causes_about(tx, "effect", effect.key):
        _release(tx, cause)
    tx.airflow.audit(action, text, actor, effect.dag_id, effect.run_id)
    node = tx.session.get(Node, effect.node_id) if effect.node_id else None
    tx.record(action, text, plan=plan, node=node, actor=actor)
    return text


def add_to_limits(
    tx: Transaction, dag_id: str, run_id: str, amounts: Mapping[str, float | Decimal], actor: str
) -> str:
    plan: Plan = plans.lock(tx, plans.find_run(tx, dag_id, run_id))
    checked = values.amounts("add", amounts)
    if unknown := sorted(checked.keys() - plan.rules.limits.keys()):
        raise Refusal(
            f"This plan has no limit {unknown[0]!r}. Its limits: {', '.join(plan.rules.limits) or 'none'}."
        )
    limits.raise_by(tx, plan, checked)
    for cause in blocks.open_causes_about(tx, "limit", plan.lineage):
        _release(tx, cause)
    now, spent = limits.standing(tx, plan)
    text = " ".join(
        f"The {unit} limit is now {now[unit]:f}, of which {spent.get(unit, 0):f} is spent."
        for unit in checked
    )
    return actions.audit(tx, "budget", text, actor, plan)


def _release(tx: Transaction, cause: Cause) -> None:
    blocks.clear(tx, tx.lock(cause))
    for block in tx.all(blocks.waiters(cause)):
        waking.wake(tx, block)
