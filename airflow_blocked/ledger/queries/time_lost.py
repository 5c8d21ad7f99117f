"""How long tasks have been blocked, added up."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel
from sqlalchemy import SQLColumnExpression, case, extract, func, literal, select, text

from airflow_blocked.ledger.columns import Utc
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.tables import Block, Cause
from airflow_blocked.ledger.transaction import Transaction


class Loss(BaseModel):
    name: str
    seconds: float = 0
    blocks: int = 0


class TimeLost(BaseModel):
    """Task time: ten tasks that were blocked for an hour have lost ten hours. The largest loss is first."""

    since: datetime
    by_reason: list[Loss]
    by_dependency: list[Loss]


def _seconds(tx: Transaction, start: SQLColumnExpression[Any], end: SQLColumnExpression[Any]) -> Any:
    match tx.session.get_bind().dialect.name:
        case "sqlite":
            return (func.julianday(end) - func.julianday(start)) * 86400
        case "postgresql":
            return extract("epoch", end - start)
    return func.timestampdiff(text("MICROSECOND"), start, end) / 1e6


def time_lost(tx: Transaction, reach: Reach, period: timedelta, dag_id: str | None = None) -> TimeLost:
    """Only the part of a block that lies within the last ``period`` counts."""
    since = tx.now - period
    start = case((Block.since < since, literal(since, Utc)), else_=Block.since)
    lost = func.sum(_seconds(tx, start, func.coalesce(Block.ended_at, literal(tx.now, Utc))))
    lately = Block.ended_at.is_(None) | (Block.ended_at > since)
    wanted = [lately, ~Block.by_design, ~Cause.is_test, reach.limits(Block.dag_id)]
    query = select(Block.reason, Cause.dependency_id, func.min(Cause.subject), lost, func.count()).join(Cause)
    query = query.where(*wanted, *([Block.dag_id == dag_id] if dag_id else []))

    by_reason: dict[str, list[tuple[float, int]]] = defaultdict(list)
    by_dependency: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for reason, dependency_id, name, seconds, count in tx.session.execute(
        query.group_by(Block.reason, Cause.dependency_id)
    ):
        by_reason[str(reason)].append((float(seconds), count))
        if dependency_id:
            by_dependency[name].append((float(seconds), count))
    return TimeLost(since=since, by_reason=_losses(by_reason), by_dependency=_losses(by_dependency))


def _losses(parts: dict[str, list[tuple[float, int]]]) -> list[Loss]:
    losses = [
        Loss(name=name, seconds=max(sum(seconds for seconds, _ in each), 0), blocks=sum(n for _, n in each))
        for name, each in parts.items()
    ]
    return sorted(losses, key=lambda loss: -loss.seconds)
