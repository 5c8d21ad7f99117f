"""One guarded task instance, across its tries."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal

from msgspec.structs import asdict
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from airflow_blocked.core.checkpoint import Checkpoint
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.ledger import blocks, call_history, lookup, nodes
from airflow_blocked.ledger.queries.blocked import BlockRow, rows_of
from airflow_blocked.ledger.queries.causes import probe_note
from airflow_blocked.ledger.queries.effects import EffectRow, effect_rows
from airflow_blocked.ledger.queries.history import MAX_HISTORY, HistoryLine, history, undelivered
from airflow_blocked.ledger.queries.questions import QuestionDetail, question_of
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.queries.selection import Window
from airflow_blocked.ledger.tables import Block, Event, Message, Node
from airflow_blocked.ledger.transaction import Transaction

_CALLS_SHOWN = 50


class Wait(BaseModel):
    """One block, open or ended."""

    id: str
    cause: str
    reason: Reason
    by_design: bool
    since: datetime
    ended_at: datetime | None
    outcome: str | None


class CallLine(BaseModel):
    """One call of a step, an effect or a wait, or several replays of one function in a row."""

    at: datetime
    name: str
    kind: str
    outcome: str
    replayed: bool
    count: int
    seconds: float
    cost: dict[str, Decimal]
    note: str = Field(description="The type of its error, or why it was not remembered.")


class NodeDetail(BaseModel):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    state: NodeState
    ending: str | None
    note: str | None
    attempts: int
    retries: int
    crashes: int
    crashes_allowed: int
    block: BlockRow | None
    probe: str | None
    question: QuestionDetail | None
    undelivered: list[str]
    checkpoint: Checkpoint
    effects: list[EffectRow]
    calls: list[CallLine]
    waits: list[Wait]
    history: list[HistoryLine]


def node_detail(tx: Transaction, reach: Reach, node: Node) -> NodeDetail:
    block, task = blocks.peek(tx, node), tx.airflow.task(node.address)
    latest = select(Block).where(Block.node_id == node.id).order_by(Block.id.desc()).limit(MAX_HISTORY)
    waits = tx.all(latest.options(joinedload(Block.cause)))[::-1]
    causes = {wait.cause_id for wait in waits if not reach.veils(wait.cause)}
    letters = (Message.node_id == node.id) & Message.cause_id.is_(None) | Message.cause_id.in_(causes)
    return NodeDetail(
        dag_id=node.plan.dag_id,
        run_id=node.plan.run_id,
        task_id=node.task_id,
        map_index=node.map_index,
        state=lookup.state_of(task, node) if task else node.state,
        ending=node.ending,
        note=node.note,
        attempts=node.rules.attempts,
        retries=node.retries,
        crashes=node.crashes,
        crashes_allowed=node.rules.crashes,
        block=rows_of(tx, reach, [block.id])[0][0] if block else None,
        probe=probe_note(reach, block.cause) if block else None,
        question=question_of(tx, block),
        undelivered=[text for _, text in undelivered(tx, letters)],
        checkpoint=nodes.checkpoint(tx, node, block),
        effects=effect_rows(tx, reach, Window(MAX_HISTORY), node=node).effects if node.has_effects else [],
        calls=[CallLine(**asdict(each)) for each in call_history.latest(tx, node, _CALLS_SHOWN)],
        waits=[
            Wait(
                id=wait.public_id,
                cause=wait.cause.public_id,
                reason=wait.reason,
                by_design=wait.by_design,
                since=wait.since,
                ended_at=wait.ended_at,
                outcome=wait.outcome,
            )
            for wait in waits
        ],
        history=history(tx, Event.node_id == node.id, Event.node_id.is_(None) & Event.cause_id.in_(causes)),
    )
