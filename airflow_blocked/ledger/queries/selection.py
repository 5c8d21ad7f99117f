"""Which open blocks a reader asks for, and which page of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, case, false, func, or_, select

from airflow_blocked.core import values
from airflow_blocked.core.states import Reason
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.tables import Block, Cause, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

Status = Literal["overdue", "needs_person", "acknowledged", "unacknowledged"]

#: A wait by design is no block.
IS_OPEN = Block.ended_at.is_(None) & ~Block.by_design


@dataclass(frozen=True)
class Window:
    limit: int = 50
    offset: int = 0

    def __post_init__(self) -> None:
        values.count("limit", self.limit, least=1)
        values.count("offset", self.offset, least=0)


@dataclass(frozen=True)
class Filter:
    dag_id: str | None = None
    run_id: str | None = None
    cause: Cause | None = None
    reason: Reason | None = None
    owner: str | None = None
    status: Status | None = None
    #: Part of a message, subject, owner, Dag id, run id or task id, in any case.
    search: str | None = None

    def block_ids(self, tx: Transaction, reach: Reach) -> Select[int]:
        query = select(Block.id).where(*self.on_blocks(tx, reach))
        return query.join(Cause) if self.status or self.owner or self.search else query

    def on_causes(self, tx: Transaction, reach: Reach) -> tuple[list[Any], int]:
        """Conditions for the causes that have such a block, and how many such blocks there are."""
        conditions = [Cause.closed_at.is_(None), Cause.kind != "platform"]
        has_one = select(Block.id).where(Block.cause_id == Cause.id, *self.on_blocks(tx, reach)).exists()
        if self != Filter():
            found = count(tx, self.block_ids(tx, reach))
            return [*conditions, has_one if found else false()], found
        # An open cause has an open block. So only those with one that is left out need a look, and the
        # usual list needs no join.
        left_out, unended = Block.by_design | ~reach.limits(Block.dag_id), Block.ended_at.is_(None)
        every, hidden = tx.session.execute(
            select(func.count(), func.count(case((left_out, 1)))).where(unended)
        ).one()
        if hidden:
            conditions.append(Cause.id.not_in(select(Block.cause_id).where(unended, left_out)) | has_one)
        return conditions, every - hidden

    def on_blocks(self, tx: Transaction, reach: Reach) -> list[Any]:
        """Conditions for a query that joins blocks to their causes."""
        equal = (
            (Block.dag_id, self.dag_id),
            (Block.cause_id, self.cause and self.cause.id),
            (Block.reason, self.reason),
        )
        conditions = [IS_OPEN, reach.limits(Block.dag_id), *(column == it for column, it in equal if it)]
        nodes = select(Node.id).join(Plan).where(Node.id == Block.node_id).correlate(Block)
        if self.run_id:
            conditions.append(nodes.where(Plan.run_id == self.run_id).exists())
        if self.status:
            conditions.append(has_status(tx, self.status))
        if self.owner:
            conditions.append(shown_owner(tx, reach) == self.owner)
        if text := self.search:

            def holds(*columns: Any) -> ColumnElement[bool]:
                return or_(*(column.icontains(text, autoescape=True) for column in columns))

            in_block = holds(Block.message, Block.dag_id, Cause.subject, shown_owner(tx, reach))
            conditions.append(in_block | nodes.where(holds(Plan.run_id, Node.task_id)).exists())
        return conditions


def count(tx: Transaction, query: Select[Any]) -> int:
    return tx.session.scalar(select(func.count()).select_from(query.subquery())) or 0


def shown_owner(tx: Transaction, reach: Reach) -> ColumnElement[str]:
    return case((Cause.id.in_(reach.veiled_causes(tx)), Block.owner), else_=Cause.owner)


def has_status(tx: Transaction, status: Status) -> ColumnElement[bool]:
    if status == "overdue":
        return Cause.sla_at <= tx.now
    if status == "needs_person":
        return Cause.needs_person.expression
    return Cause.acked_by.is_not(None) if status == "acknowledged" else Cause.acked_by.is_(None)
