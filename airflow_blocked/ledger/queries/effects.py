"""Outside changes, and their receipts."""

from __future__ import annotations

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import func, select

from airflow_blocked.ledger import effects
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.queries.selection import Window
from airflow_blocked.ledger.tables import Effect, Node
from airflow_blocked.ledger.transaction import Transaction


class EffectRow(BaseModel):
    id: str
    name: str
    key: str
    status: str
    needs_person: bool = Field(description="Someone must say whether it happened.")
    scope: str
    dag_id: str
    run_id: str
    task: str
    started_at: datetime
    problem: str | None


class EffectPage(BaseModel):
    effects: list[EffectRow]
    total_entries: int


def effect_row(effect: Effect) -> EffectRow:
    return EffectRow(
        id=effect.public_id,
        name=effect.name,
        key=effect.label,
        status="conflict" if effect.conflict else effect.status,
        needs_person=effects.needs_person(effect),
        scope=effect.scope,
        dag_id=effect.dag_id,
        run_id=effect.run_id,
        task=effect.task,
        started_at=effect.started_at,
        problem=effects.trouble(effect) if effects.needs_person(effect) else effect.problem,
    )


def effect_rows(
    tx: Transaction,
    reach: Reach,
    window: Window,
    dag_id: str | None = None,
    run_id: str | None = None,
    node: Node | None = None,
) -> EffectPage:
    """Those that need a person first, then the newest."""
    equal = ((Effect.dag_id, dag_id), (Effect.run_id, run_id), (Effect.node_id, node and node.id))
    wanted = (
        Effect.status != "absent",
        reach.limits(Effect.dag_id),
        *(column == it for column, it in equal if it),
    )
    unsettled = Effect.status.in_(["in_doubt", "undo_in_doubt"]) | Effect.conflict.is_not(None)
    query = select(Effect).where(*wanted).order_by(unsettled.desc(), Effect.id.desc())
    return EffectPage(
        effects=[effect_row(effect) for effect in tx.all(query.limit(window.limit).offset(window.offset))],
        total_entries=tx.session.scalar(select(func.count(Effect.id)).where(*wanted)) or 0,
    )
