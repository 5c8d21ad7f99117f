"""Which Dags a reader may see, and what that leaves of a cause that they share with other Dags."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, SQLColumnExpression, select, true

from airflow_blocked.ledger import lookup, stalls
from airflow_blocked.ledger.tables import Block, Cause, Effect
from airflow_blocked.ledger.transaction import Transaction


@dataclass(frozen=True)
class Reach:
    #: ``None`` for all Dags.
    dag_ids: frozenset[str] | None = None

    def __contains__(self, dag_id: str) -> bool:
        return self.dag_ids is None or dag_id in self.dag_ids

    def covers(self, dag_ids: Iterable[str]) -> bool:
        return self.dag_ids is None or self.dag_ids.issuperset(dag_ids)

    def limits(self, dag_id: SQLColumnExpression[str]) -> ColumnElement[bool]:
        return true() if self.dag_ids is None else dag_id.in_(self.dag_ids)

    def veils(self, cause: Cause) -> bool:
        """Whether the cause's own message, owner and history may have come from a Dag out of reach."""
        return not self.covers(cause.dag_ids)

    def veiled_causes(self, tx: Transaction) -> list[int]:
        """The open causes that it veils."""
        if self.dag_ids is None:
            return []
        shared = select(Cause.id, Cause.dag_ids).where(Cause.closed_at.is_(None), Cause.plan_id.is_(None))
        return [cause_id for cause_id, dag_ids in tx.session.execute(shared) if not self.covers(dag_ids)]

    def acknowledged_by(self, cause: Cause) -> str | None:
        return "someone" if cause.acked_by and self.veils(cause) else cause.acked_by

    def by_id(self, tx: Transaction, public_id: str, *, follow: bool = False) -> Block | Cause:
        """What is out of reach is not found, in the same words as what does not exist."""
        return lookup.by_id(tx, public_id, follow=follow, visible=lambda found: self._sees(tx, found))

    def effect(self, tx: Transaction, public_id: str) -> Effect:
        return lookup.effect(tx, public_id, visible=lambda found: found.dag_id in self)

    def _sees(self, tx: Transaction, found: Block | Cause) -> bool:
        if isinstance(found, Block):
            return found.dag_id in self
        if found.kind == "platform":
            return True  # It says only what Airflow's own health page does.
        return any(dag_id in self for dag_id in found.dag_ids)


EVERYTHING = Reach()


def waiting_dags(tx: Transaction, cause: Cause) -> set[str]:
    """The Dags whose tasks wait for ``cause`` now."""
    if cause.kind == "platform":
        return {stall.task.dag_id for stall in stalls.find(tx) if stall.part == cause.subject}
    query = select(Block.dag_id).where(Block.cause_id == cause.id, Block.ended_at.is_(None))
    return set(tx.all(query.distinct()))
