"""Tasks that the platform holds up. They have no block in the ledger, so they are found in Airflow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlalchemy import select

from airflow_blocked.core.states import Reason
from airflow_blocked.ledger import stalls
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.queries.selection import IS_OPEN, Filter
from airflow_blocked.ledger.tables import Block, Cause, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import Stall


def stalled(tx: Transaction, reach: Reach, wanted: Filter) -> list[tuple[Stall, Cause | None]]:
    """Each with its cause, once the watchdog has opened one."""
    found = [stall for stall in stalls.find(tx) if stall.task.dag_id in reach]
    if not found:
        return []
    causes = stalls.open_causes(tx)
    addresses = select(Plan.dag_id, Plan.run_id, Node.task_id, Node.map_index).select_from(Block)
    parked = addresses.join(Node).join(Plan).where(IS_OPEN, Block.parked_at.is_not(None))
    # A parked task is shown with what it waits for.
    shown = {tuple(row) for row in tx.session.execute(parked)}
    return [
        (stall, causes.get(stall.part))
        for stall in found
        if stall.task.address not in shown and _matches(tx, wanted, stall, causes.get(stall.part))
    ]


def _matches(tx: Transaction, wanted: Filter, stall: Stall, cause: Cause | None) -> bool:
    task = stall.task
    statuses = {None, "acknowledged" if cause and cause.acked_by else "unacknowledged"}
    if cause and cause.sla_at and cause.sla_at <= tx.now:
        statuses.add("overdue")
    texts = (stalls.TROUBLES[stall.part][0], stall.part, stalls.OWNER, task.dag_id, task.run_id, task.task_id)
    return (
        wanted.dag_id in (None, task.dag_id)
        and wanted.run_id in (None, task.run_id)
        and wanted.cause in (None, cause)
        and wanted.reason in (None, Reason.RESOURCE_CAPACITY)
        and wanted.owner in (None, stalls.OWNER)
        and wanted.status in statuses
        and any((wanted.search or "").lower() in text.lower() for text in texts)
    )
