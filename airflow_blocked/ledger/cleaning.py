"""
Pruning ended plans.

A run that Airflow still has can be cleared, and would then run again. So it loses only its history, and
keeps all that decides what it does: receipts, steps, cursors, answers, signals and what it has spent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import aliased

from airflow_blocked.ledger import plans
from airflow_blocked.ledger.tables import Block, Calls, Cause, Effect, Event, Message, Node, Plan, Purse, Row
from airflow_blocked.ledger.transaction import Transaction

#: Plans in one transaction, so that no lock is held for long.
_PLANS_AT_ONCE = 200
_CAUSES_AT_ONCE = 5000


class Cleaned(BaseModel):
    """What was pruned, or would be."""

    plans_of_deleted_runs: int = 0
    plans_that_lose_history: int = 0
    history_lines: int = 0
    blocks: int = 0


def clean(
    begin: Callable[[], AbstractContextManager[Transaction]],
    before: datetime,
    dag_id: str | None = None,
    *,
    dry_run: bool,
) -> Cleaned:
    """Prune the plans whose every generation ended before ``before``."""
    cleaned, after = Cleaned(), 0
    while True:
        with begin() as tx:
            batch = _ended(tx, before, dag_id, after)
            if not batch:
                break
            after = batch[-1].id
            _prune(tx, batch, cleaned, dry_run=dry_run)
    more = not dry_run
    while more:
        with begin() as tx:
            more = forget_causes(tx, before) == _CAUSES_AT_ONCE
    return cleaned


def _ended(tx: Transaction, before: datetime, dag_id: str | None, after: int) -> list[Plan]:
    kin = aliased(Plan)
    recent = select(kin.id).where(
        kin.lineage == Plan.lineage, kin.ended_at.is_(None) | (kin.ended_at >= before)
    )
    query = select(Plan).where(Plan.id > after, Plan.ended_at < before, ~recent.exists())
    return tx.all(
        (query.where(Plan.dag_id == dag_id) if dag_id else query).order_by(Plan.id).limit(_PLANS_AT_ONCE)
    )


def _prune(tx: Transaction, batch: Sequence[Plan], cleaned: Cleaned, *, dry_run: bool) -> None:
    deleted, kept = [], []
    for plan in batch:
        run = tx.airflow.run(plan.dag_id, plan.run_id)
        if run is None or plans.key_of(run) != plan.key:
            deleted.append(plan.id)
        elif run.has_ended:  # If not, it has been cleared, and no task has told the ledger yet.
            kept.append(plan.id)

    every = [*deleted, *kept]
    lines = Event.plan_id.in_(every)
    blocks = Block.node_id.in_(select(Node.id).where(Node.plan_id.in_(every))) & Block.ended_at.is_not(None)
    with_history = select(Plan.id).where(
        Plan.id.in_(kept), select(Event.id).where(Event.plan_id == Plan.id).exists()
    )
    cleaned.plans_of_deleted_runs += len(deleted)
    cleaned.plans_that_lose_history += len(tx.all(with_history))
    cleaned.history_lines += tx.session.scalar(select(func.count(Event.id)).where(lines)) or 0
    cleaned.blocks += tx.session.scalar(select(func.count(Block.id)).where(blocks)) or 0
    if not dry_run:
        _delete(tx, Event, lines)
        _delete(tx, Block, blocks)
        _delete(tx, Calls, Calls.node_id.in_(select(Node.id).where(Node.plan_id.in_(every))))
        tx.session.execute(
            update(Node).where(Node.plan_id.in_(every), Node.call_count > 0).values(call_count=0)
        )
        forget(tx, deleted)


def forget(tx: Transaction, plan_ids: Sequence[int]) -> None:
    """Drop plans whose runs are gone. What generations share goes with the last of them."""
    lineages = set(tx.all(select(Plan.lineage).where(Plan.id.in_(plan_ids))))
    _delete(tx, Event, Event.cause_id.in_(select(Cause.id).where(Cause.plan_id.in_(plan_ids))))
    _delete(tx, Plan, Plan.id.in_(plan_ids))
    over = lineages - set(tx.all(select(Plan.lineage).where(Plan.lineage.in_(lineages))))
    _delete(tx, Effect, Effect.lineage.in_(over), Effect.scope == "plan")
    _delete(tx, Purse, Purse.lineage.in_(over))


def forget_causes(tx: Transaction, before: datetime) -> int:
    """Drop some closed causes that no block and no undelivered message refers to."""
    unused = ~select(Block.id).where(Block.cause_id == Cause.id).exists()
    told = ~select(Message.id).where(Message.cause_id == Cause.id, Message.due_at >= before).exists()
    ids = tx.all(select(Cause.id).where(Cause.closed_at < before, unused, told).limit(_CAUSES_AT_ONCE))
    _delete(tx, Event, Event.cause_id.in_(ids))
    _delete(tx, Cause, Cause.id.in_(ids))
    return len(ids)


def _delete(tx: Transaction, table: type[Row], *conditions: Any) -> None:
    tx.session.execute(delete(table).where(*conditions).execution_options(synchronize_session=False))
