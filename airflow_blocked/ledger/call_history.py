"""The latest calls of each node: what ran, what was replayed, how it ended and what it cost."""

from __future__ import annotations

from sqlalchemy import delete, select

from airflow_blocked.core.protocol import MAX_CALL_RECORDS, CallRecord
from airflow_blocked.ledger.tables import Calls, Node
from airflow_blocked.ledger.transaction import Transaction


def append(tx: Transaction, node: Node, records: list[CallRecord]) -> None:
    if not (records := records[-MAX_CALL_RECORDS:]):
        return
    tx.session.add(Calls(node_id=node.id, size=len(records), records=records))
    node.call_count += len(records)
    # Old lines go a tenth at a time, so that most commands delete nothing.
    if node.call_count <= MAX_CALL_RECORDS * 1.1:
        return
    oldest_first = select(Calls.id, Calls.size).where(Calls.node_id == node.id).order_by(Calls.id)
    for row_id, size in tx.session.execute(oldest_first).all():
        if node.call_count - size < MAX_CALL_RECORDS:
            tx.session.execute(delete(Calls).where(Calls.node_id == node.id, Calls.id < row_id))
            return
        node.call_count -= size


def latest(tx: Transaction, node: Node, count: int = MAX_CALL_RECORDS) -> list[CallRecord]:
    """The oldest first."""
    newest_first = select(Calls.records).where(Calls.node_id == node.id).order_by(Calls.id.desc())
    rows = tx.all(newest_first.limit(count)) if node.call_count else []
    return [record for records in reversed(rows) for record in records][-count:]
