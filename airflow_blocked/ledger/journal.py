"""A node's journal, cursors and artifacts."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal
from uuid import uuid4

from sqlalchemy import case, delete, func, select, update

from airflow_blocked.core import protocol
from airflow_blocked.core.protocol import JournalPage, Receipt
from airflow_blocked.core.replay import journal
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import storable
from airflow_blocked.ledger import call_history, effects, limits
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Batch, Cursor, Effect, Node
from airflow_blocked.ledger.transaction import Transaction

#: The checkpoint names only the latest artifacts and effects, so that it stays small.
IN_CHECKPOINT = 20
_PAGE_CHARACTERS = 8 * 2**20
_MAX_PRELOADED = 6000


def append(tx: Transaction, node: Node, batches: tuple[protocol.Batch, ...]) -> None:
    if not batches:
        return
    known = set(tx.all(select(Batch.key).where(Batch.key.in_([batch.id for batch in batches]))))
    for batch in batches:
        if batch.id in known:
            continue
        tx.session.add(Batch(node_id=node.id, key=batch.id, entries=tx.airflow.seal(batch.entries)))
        node.has_journal = True
        if batch.entries or batch.cursors:
            node.journal_since = node.journal_since or tx.now
        for key, value in batch.cursors.items():
            _save(tx, node, key, tx.airflow.seal(value))
        call_history.append(tx, node, batch.calls)
        if batch.artifacts:
            named = [*node.artifacts, *map(storable, batch.artifacts)]
            node.artifacts = tuple(reversed(dict.fromkeys(reversed(named))))[-IN_CHECKPOINT:]
        if batch.spent:
            limits.charge(tx, node.plan, batch.spent)


def _save(tx: Transaction, node: Node, key: str, value: str | None) -> None:
    its_row = update(Cursor).where(Cursor.node_id == node.id, Cursor.key == key)
    if not tx.session.connection().execute(its_row.values(value=value)).rowcount:
        tx.add(Cursor(node_id=node.id, key=key, value=value))


def mark(tx: Transaction, node: Node, event: Literal["dropped", "cleared", "accepted"]) -> None:
    """The next run that reads the journal acts on it."""
    if node.has_journal:
        entries = tx.airflow.seal(journal.write([journal.Mark(event)]))
        tx.add(Batch(node_id=node.id, key=uuid4().hex, entries=entries))


def drop_steps(tx: Transaction, node: Node) -> None:
    """With its cursors. Its answers, and what it knows of its effects, stay."""
    mark(tx, node, "dropped")
    tx.session.execute(delete(Cursor).where(Cursor.node_id == node.id))
    node.journal_since, node.artifacts = None, ()


def drop_if_source_changed(tx: Transaction, node: Node, *, has_new_input: bool) -> None:
    if node.journal_since is None:
        return
    since = node.journal_since - node.plan.skipped
    if has_new_input or tx.airflow.upstream_ran_again(node.address, since):
        drop_steps(tx, node)
        why = "The task's input has changed" if has_new_input else "A task before this one has run again"
        tx.tell(node, "replay", f"{why}, so its steps and cursors are dropped. It replays.")


def erase(tx: Transaction, node_ids: Collection[int]) -> None:
    """Of nodes that would start anew if they ran again. Only their receipts and call history stay."""
    for table in (Batch, Cursor):
        tx.session.execute(delete(table).where(table.node_id.in_(node_ids)))
    blank = {"has_journal": False, "journal_since": None, "format1_input_hash": None}
    tx.session.execute(update(Node).where(Node.id.in_(node_ids), Node.has_journal).values(**blank))


def page(tx: Transaction, node: Node, after: int) -> JournalPage:
    query = select(Batch.id, Batch.entries, Batch.format).where(Batch.node_id == node.id, Batch.id > after)
    found, size = JournalPage(), 0
    with tx.session.execute(query.order_by(Batch.id).execution_options(yield_per=200)) as rows:
        for batch_id, entries, its_format in rows:
            if text := tx.airflow.unseal(entries):
                (found.batches if its_format == journal.FORMAT else found.format1_batches).append(text)
                size += len(text)
            if size > _PAGE_CHARACTERS:
                found.more_after = batch_id
                return found
    cursors = tx.session.execute(select(Cursor.key, Cursor.value).where(Cursor.node_id == node.id))
    found.cursors = {key: tx.airflow.unseal(value) or "" for key, value in cursors}
    found.receipts = _receipts(tx, node) if node.has_effects else []
    found.carried, found.format1_input_hash = tx.airflow.unseal(node.plan.carried), node.format1_input_hash
    return found


def _receipts(tx: Transaction, node: Node) -> list[Receipt]:
    """With their results, so that a replay of a long loop asks only for the large ones."""
    is_small = func.length(Effect.result) + func.coalesce(func.length(Effect.writes), 0) <= _MAX_PRELOADED
    query = select(
        *(Effect.name, Effect.own_key, Effect.key, Effect.label, Effect.status, Effect.epoch, Effect.inputs),
        case((is_small, Effect.result)).label("result"),
        case((is_small, Effect.writes)).label("writes"),
    )
    rows = tx.session.execute(query.where(Effect.node_id == node.id).order_by(Effect.started_at, Effect.id))
    return [
        Receipt(
            effect=f"{row.name}/{row.own_key}",
            key=row.key,
            title=f"{row.name}({row.label})",
            status=row.status,
            is_voided=row.epoch > 0,
            inputs=effects.inputs_of(tx, row.inputs),
            result=tx.airflow.unseal(row.result),
            writes=tx.airflow.unseal(row.writes),
        )
        for row in rows
    ]


def obstruction(node: Node, message: str) -> Obstruction:
    """The block of a run that has left its record."""
    return Obstruction(
        kind="divergence",
        identity=node.id,
        reason=Reason.POLICY_GUARDRAIL,
        message=message,
        condition="a person resumes it, which accepts the new path",
        manual=True,
    )
