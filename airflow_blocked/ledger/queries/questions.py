"""What a block asks a person."""

from __future__ import annotations

from datetime import datetime

from pydantic import BaseModel

from airflow_blocked.ledger import questions
from airflow_blocked.ledger.tables import Block
from airflow_blocked.ledger.transaction import Transaction


class QuestionDetail(BaseModel):
    subject: str
    body: str | None
    approvers: list[str]
    expires_at: datetime | None
    status: str


def question_of(tx: Transaction, block: Block | None) -> QuestionDetail | None:
    if block is None or block.cause.kind != "question":
        return None
    asked = questions.last_of(tx, block)
    return QuestionDetail(
        subject=asked.subject,
        body=asked.body,
        approvers=[name for _, name in asked.approvers],
        expires_at=asked.expires_at,
        status="withdrawn" if asked.withdrawn else asked.status,
    )
