"""What has happened, and what people have not yet been told."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from airflow_blocked.ledger.tables import Event, Message
from airflow_blocked.ledger.transaction import Transaction

MAX_HISTORY = 200

IS_UNDELIVERED = Message.delivered_at.is_(None) & (Message.due_at.is_not(None) | Message.error.is_not(None))


class HistoryLine(BaseModel):
    at: datetime
    kind: str
    text: str
    actor: str | None


def history(tx: Transaction, *alternatives: Any) -> list[HistoryLine]:
    """The latest lines that meet any one condition. Each is a query of its own, so that it uses its index."""
    events = {
        event.id: event
        for condition in alternatives
        for event in tx.all(select(Event).where(condition).order_by(Event.id.desc()).limit(MAX_HISTORY))
    }
    latest = [events[event_id] for event_id in sorted(events)[-MAX_HISTORY:]]
    return [HistoryLine(at=e.at, kind=e.kind, text=e.text, actor=e.actor) for e in latest]


def undelivered(tx: Transaction, about: Any) -> list[tuple[Message, str]]:
    return [
        (message, f"To {message.owner}: {message.error or 'no worker has taken it yet.'}")
        for message in tx.all(select(Message).where(about, IS_UNDELIVERED).order_by(Message.id))
    ]
