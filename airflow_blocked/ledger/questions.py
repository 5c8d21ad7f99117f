"""Approvals. Airflow's own request row is where every answer lands first, so there is one decision."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import select

from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.protocol import Answer, Ask, Refusal
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import moment, storable
from airflow_blocked.ledger import blocks
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Block, Node, Question
from airflow_blocked.ledger.transaction import Transaction

#: Airflow may accept an answer that it read as open just before we closed it. That answer wins.
GRACE = timedelta(seconds=2)
_SCRIPTED: dict[str, Literal["approved", "rejected", "timed_out"]] = {
    "approve": "approved",
    "reject": "rejected",
    "timeout": "timed_out",
}


def find(tx: Transaction, node: Node, key: str | None) -> Question | None:
    query = select(Question).where(Question.node_id == node.id, Question.key == key, ~Question.withdrawn)
    return tx.session.scalar(query)


def last_of(tx: Transaction, block: Block) -> Question:
    """The question that a block is, or was, about."""
    asked = tx.all(
        select(Question).where(Question.node_id == block.node_id, Question.key == block.cause.about)
    )
    for question in asked:
        if block.cause.key == blocks.cause_key(block.node.plan, "question", question.id):
            return question  # type: ignore[no-any-return]
    raise Refusal(f"Block {block.public_id} asks for no approval: it is blocked on {block.reason}.")


def withdraw(tx: Transaction, node: Node, *, approved_too: bool) -> None:
    for question in tx.all(select(Question).where(Question.node_id == node.id, ~Question.withdrawn)):
        if approved_too or question.status != "approved":
            _withdraw(tx, question)


def _withdraw(tx: Transaction, question: Question) -> None:
    question.withdrawn = True
    if question.status == "open":
        tx.airflow.close_request(question.node.address, question.options)


def ask(tx: Transaction, node: Node, command: Ask) -> Answer:
    question = find(tx, node, digest(command.key))
    if question and question.shown != command.shown:
        _withdraw(tx, question)
        question = None
    if question is None:
        namesakes = select(Question.id).where(Question.node_id == node.id, Question.label == command.label)
        if tx.session.scalar(namesakes.where(Question.shown != command.shown).limit(1)):
            tx.tell(node, "asked", f"The question {command.label!r} has changed, so it is asked anew.")
    question = question or tx.add(
        Question(
            node=node,
            key=digest(command.key),
            shown=command.shown,
            subject=command.subject,
            body=command.body,
            approvers=command.approvers,
            status="open",
            expires_at=tx.now + command.timeout if command.timeout else None,
        )
    )
    if question.status == "open" and command.scripted and node.plan.is_test:
        decide(tx, question, _SCRIPTED[command.scripted], "the test's script")
    question.label = storable(command.label)
    if absorb(tx, question):
        return Answer(status="waiting")

    block = blocks.current(tx, node)
    if block and block.cause.about == question.key:
        blocks.end(tx, block, question.status, note=outcome(question))
        node.progress_at = tx.now
    if question.status == "timed_out":
        return Answer(status="timed_out")
    given = {"by": question.answered_by, "comment": question.comment, "at": question.answered_at}
    return Answer(status="given", payload={"approved": question.status == "approved", **given})


def absorb(tx: Transaction, question: Question) -> bool:
    """Take in an answer from Airflow's UI, or the timeout. True while the question is open."""
    if question.status != "open":
        return False
    address = question.node.address
    if given := tx.airflow.answer_to(address, question.options):
        option, by, comment = given
        decide(tx, question, "approved" if option == question.options[0] else "rejected", by, comment)
    elif question.expires_at and question.expires_at <= tx.now:
        if question.closed_at is None:
            question.closed_at = tx.now if tx.airflow.close_request(address, question.options) else None
        elif question.closed_at + GRACE <= tx.now:
            decide(tx, question, "timed_out", None)
    return question.status == "open"


def decide(
    tx: Transaction,
    question: Question,
    status: Literal["approved", "rejected", "timed_out"],
    by: str | None,
    comment: str | None = None,
) -> None:
    question.status, question.answered_at, question.answered_by = status, tx.now, by
    question.comment = storable(comment) if comment else None
    block = blocks.current(tx, question.node)
    if block and block.cause.about == question.key:
        block.next_check_at, block.cause.escalate_at = tx.now, None
    tx.record(status, outcome(question), node=question.node, cause=block.cause if block else None, actor=by)


def outcome(question: Question) -> str:
    if question.status == "timed_out":
        return f"Nobody answered in time: {question.subject}"
    said = f" ({question.comment})" if question.comment else ""
    return f"{question.answered_by} {question.status}{said}: {question.subject}"


def refuse_unless_open(tx: Transaction, question: Question) -> None:
    if question.withdrawn:
        raise Refusal(
            f"This question has been withdrawn, and an answer would approve nothing: {question.subject}"
        )
    if not absorb(tx, question):
        raise Refusal(f"This was decided at {moment(question.answered_at or tx.now)}. {outcome(question)}")
    if question.expires_at and question.expires_at <= tx.now:
        raise Refusal(f"It is too late: the question timed out at {moment(question.expires_at)}.")


def next_look(tx: Transaction, question: Question) -> datetime | None:
    if question.status != "open":
        return tx.now
    return (question.closed_at or max(question.expires_at, tx.now)) + GRACE if question.expires_at else None


def show(tx: Transaction, question: Question) -> None:
    """Among Airflow's Required Actions. Safe to repeat."""
    node = question.node
    if not node.plan.is_test:
        tx.airflow.show_request(
            node.address, question.options, question.subject, question.body, question.approvers
        )


def obstruction(tx: Transaction, node: Node, key: str) -> Obstruction:
    question = find(tx, node, digest(key))
    if question is None:
        raise Refusal(f"The question {key!r} has not been asked.")
    # Airflow shows one question for a task. The others are asked again when their turn comes.
    others = (Question.node_id == node.id, Question.status == "open", Question.id != question.id)
    for other in tx.all(select(Question).where(*others, ~Question.withdrawn)):
        if absorb(tx, other):
            _withdraw(tx, other)
    show(tx, question)
    who = " or ".join(name for _, name in question.approvers) or "someone"
    return Obstruction(
        kind="question",
        identity=question.id,
        about=question.key,
        subject=f"approval {question.label!r} of {node.plan.dag_id}.{node.label}",
        reason=Reason.HUMAN_APPROVAL_REQUIRED,
        message=question.subject,
        condition=f"{who} approves or rejects it",
        next_check_at=next_look(tx, question),
    )
