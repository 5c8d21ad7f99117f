"""Dependencies and their breakers."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import func, select

from airflow_blocked.core.rules import strictest
from airflow_blocked.core.text import span
from airflow_blocked.ledger import dependencies
from airflow_blocked.ledger.queries.blocked import watched_causes
from airflow_blocked.ledger.queries.causes import probe_note
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.tables import Block, Cause, Dependency
from airflow_blocked.ledger.transaction import Transaction


class DependencyRow(BaseModel):
    """`failures`, `last_success` and `in_use` are null if a Dag that the reader may not see shares it."""

    name: str
    dag_id: str | None
    team: str | None
    breaker: Literal["closed", "cooling", "open"]
    failures: int | None
    threshold: int
    waiting: int
    next_check_at: datetime | None
    watched: bool = Field(description="Its probe is running. `next_check_at` is then only the fallback.")
    cool_until: datetime | None
    last_success: datetime | None
    rate: str | None
    concurrency: int | None
    in_use: int | None
    cause: str | None
    probe: str | None


def dependency_rows(tx: Transaction, reach: Reach) -> list[DependencyRow]:
    """Open breakers first."""
    counted = select(Cause, func.count()).join(Block).where(Cause.dependency_id.is_not(None))
    counted = counted.where(Block.ended_at.is_(None), reach.limits(Block.dag_id)).group_by(Cause.id)
    waiting: Counter[int | None] = Counter()
    outages: dict[int | None, Cause] = {}
    for cause, count in tx.session.execute(counted):
        waiting[cause.dependency_id] += count
        if cause.kind == "dependency":
            outages[cause.dependency_id] = cause
    watched = watched_causes(tx, outages.values())

    rows = []
    for dependency in tx.all(select(Dependency).where(Dependency.plan_id.is_(None))):
        declared = [limits for dag_id, (limits, _) in dependency.declared.items() if dag_id in reach]
        if not declared:
            continue
        health, given, outage = dependency.health, strictest(declared), outages.get(dependency.id)
        whole = reach.covers(dependency.declared)
        rows.append(
            DependencyRow(
                name=dependency.name,
                dag_id=dependency.dag_id,
                team=dependency.team,
                breaker="open" if health.is_open else "cooling" if health.cooling(tx.now) else "closed",
                failures=health.failures if whole else None,
                threshold=given.threshold,
                waiting=waiting[dependency.id],
                next_check_at=health.canary_at,
                watched=bool(outage and outage.id in watched),
                cool_until=health.cooling(tx.now),
                last_success=health.served_at if whole else None,
                rate=f"1/{span(given.interval)}" if given.interval else None,
                concurrency=given.concurrency,
                in_use=dependencies.holders(tx, dependency) if given.concurrency and whole else None,
                cause=outage.public_id if outage else None,
                probe=probe_note(reach, outage) if outage else None,
            )
        )
    return sorted(rows, key=lambda row: (("open", "cooling", "closed").index(row.breaker), row.name))
