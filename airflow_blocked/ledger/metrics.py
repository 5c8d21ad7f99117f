"""The figures that the watchdog reports. Only one runs, so nothing is counted twice."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Protocol

from sqlalchemy import func, select

from airflow_blocked.core.states import Reason
from airflow_blocked.ledger import queries
from airflow_blocked.ledger.queries.history import IS_UNDELIVERED
from airflow_blocked.ledger.queries.runs import budget_of
from airflow_blocked.ledger.queries.selection import IS_OPEN
from airflow_blocked.ledger.queries.stalled import stalled
from airflow_blocked.ledger.tables import Block, Cause, Message, Plan, Purse
from airflow_blocked.ledger.transaction import Transaction

#: A block's end is stamped before it is committed, so the latest are left for the next report.
_SETTLING = timedelta(seconds=5)
#: After a longer pause, another API server has been reporting meanwhile.
_LONGEST_PAUSE = timedelta(seconds=30)
_BREAKER = {"closed": 0, "cooling": 1, "open": 2}

Reading = tuple[str, dict[str, str], float]


class Sink(Protocol):
    def gauge(self, name: str, value: float, tags: Mapping[str, str]) -> None: ...

    def timing(self, name: str, value: timedelta, tags: Mapping[str, str]) -> None: ...


class Meter:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._gauges: set[tuple[str, tuple[tuple[str, str], ...]]] = set()
        self._timed_until: datetime | None = None

    def report(self, tx: Transaction) -> None:
        highest: dict[tuple[str, tuple[tuple[str, str], ...]], float] = {}
        for name, tags, value in (*_blocks(tx), *_attention(tx), *_breakers(tx), *_budgets(tx)):
            gauge = name, tuple(tags.items())
            highest[gauge] = max(value, highest.get(gauge, 0))
        # A gauge keeps its last value, so one whose subject has gone is set to zero.
        for gauge in self._gauges | highest.keys():
            self._sink.gauge(gauge[0], highest.get(gauge, 0), dict(gauge[1]))
        self._gauges = set(highest)
        self._time_ended_blocks(tx)

    def _time_ended_blocks(self, tx: Transaction) -> None:
        start, end = self._timed_until, tx.now - _SETTLING
        self._timed_until = end
        if start is None or end - start > _LONGEST_PAUSE:
            return
        ended = select(Block.reason, Block.since, Block.ended_at).join(Cause)
        ended = ended.where(Block.ended_at > start, Block.ended_at <= end, ~Block.by_design, ~Cause.is_test)
        for reason, since, ended_at in tx.session.execute(ended):
            self._sink.timing("blocked.duration", (ended_at or end) - since, {"reason": str(reason)})


def _blocks(tx: Transaction) -> Iterator[Reading]:
    query = (
        select(Block.reason, func.count(), func.min(Block.since)).join(Cause).where(IS_OPEN, ~Cause.is_test)
    )
    groups = [(reason, n, since) for reason, n, since in tx.session.execute(query.group_by(Block.reason))]
    held = stalled(tx, queries.EVERYTHING, queries.Filter())
    groups += [(Reason.RESOURCE_CAPACITY, 1, stall.since) for stall, _ in held]
    for reason in Reason:
        own, tags = [group for group in groups if group[0] is reason], {"reason": str(reason)}
        oldest = min((since for _, _, since in own), default=tx.now)
        yield "blocked.open", tags, sum(count for _, count, _ in own)
        yield "blocked.oldest_seconds", tags, (tx.now - oldest).total_seconds()


def _attention(tx: Transaction) -> Iterator[Reading]:
    late = select(func.count(Cause.id)).where(
        Cause.closed_at.is_(None), Cause.sla_at <= tx.now, ~Cause.is_test
    )
    yield "blocked.overdue", {}, tx.session.scalar(late) or 0
    failing = select(func.count(Message.id)).where(IS_UNDELIVERED, Message.due_at.is_not(None))
    yield "blocked.undelivered", {}, tx.session.scalar(failing) or 0


def _breakers(tx: Transaction) -> Iterator[Reading]:
    for row in queries.dependency_rows(tx, queries.EVERYTHING):
        name = ".".join(filter(None, (row.team, row.dag_id, row.name)))
        yield "blocked.breaker", {"dependency": name}, _BREAKER[row.breaker]


def _budgets(tx: Transaction) -> Iterator[Reading]:
    has_spent = (Plan.retries > 0) | select(Purse.id).where(Purse.lineage == Plan.lineage).exists()
    for plan in tx.all(select(Plan).where(Plan.ended_at.is_(None), ~Plan.is_test, has_spent)):
        for use in budget_of(tx, plan).uses():
            if use.share is not None:
                yield "blocked.budget_spent", {"dag_id": plan.dag_id, "budget": use.name}, use.share
