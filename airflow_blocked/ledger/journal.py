"""A node's steps, cursors and artifacts."""

from __future__ import annotations

from sqlalchemy import delete, func, select

from airflow_blocked.core import protocol
from airflow_blocked.core.protocol import JournalPage
from airflow_blocked.core.text import storable
from airflow_blocked.ledger import limits
from airflow_blocked.ledger.tables import Batch, Effect, Node
from airflow_blocked.ledger.transaction import Transaction

#: The checkpoint names only the latest artifacts and effects, so that it stays small.
IN_CHECKPOINT = 20
_PAGE_CHARACTERS = 8 * 2**20
_MAX_PRELOADED_RESULT = 4096


def append(tx: Transaction, node: Node, batches: tuple[protocol.Batch, ...]) -> None:
    batches = tuple(batch for batch in batches if batch.entries or batch.artifacts or batch.spent)
    if not batches:
        return
    known = set(tx.all(select(Batch.key).where(Batch.key.in_([batch.id for batch in batches]))))
    for batch in batches:
        if batch.id in known:
            continue
        tx.session.add(Batch(node_id=node.id, key=batch.id, entries=tx.airflow.seal(batch.entries)))
        node.has_journal = node.has_journal or bool(batch.entries)
        if batch.artifacts:
            named = [*node.artifacts, *map(storable, batch.artifacts)]
            node.artifacts = tuple(reversed(dict.fromkeys(reversed(named))))[-IN_CHECKPOINT:]
        if batch.spent:
            limits.charge(tx, node.plan, batch.spent)


def drop(tx: Transaction, node: Node) -> bool:
    """Forget the node's steps and cursors. True if it had any."""
    had = node.has_journal
    if had:
        tx.session.execute(delete(Batch).where(Batch.node_id == node.id))
    node.has_journal, node.artifacts = False, ()
    return had


def page(tx: Transaction, node: Node, after: int) -> JournalPage:
    query = select(Batch.id, Batch.entries).where(Batch.node_id == node.id, Batch.id > after)
    batches, size = [], 0
    with tx.session.execute(query.order_by(Batch.id).execution_options(yield_per=200)) as rows:
        for batch_id, entries in rows:
            if text := tx.airflow.unseal(entries):
                batches.append(text)
                size += len(text)
            if size > _PAGE_CHARACTERS:
                return JournalPage(batches, more_after=batch_id)
    return JournalPage(batches, receipts=_receipts(tx, node), carried=tx.airflow.unseal(node.plan.carried))


def _receipts(tx: Transaction, node: Node) -> dict[str, tuple[str, str]]:
    """So that a replay of a long loop asks for none of them. The large ones are asked for in turn."""
    if not node.has_effects:
        return {}
    query = select(Effect.name, Effect.own_key, Effect.input_hash, Effect.result).where(
        Effect.node_id == node.id,
        Effect.status == "confirmed",
        func.length(Effect.result) <= _MAX_PRELOADED_RESULT,
    )
    return {
        f"{name}/{key}": (input_hash, tx.airflow.unseal(result) or "")
        for name, key, input_hash, result in tx.session.execute(query.limit(50_000))
    }
