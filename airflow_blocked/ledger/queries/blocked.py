"""Blocked tasks, one row each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field
from sqlalchemy import select

from airflow_blocked.core.graph import Graph, Key
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import task_label
from airflow_blocked.ledger import lookup, parking, stalls
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.queries.selection import Filter, Window, count
from airflow_blocked.ledger.queries.stalled import stalled
from airflow_blocked.ledger.tables import Block, Cause, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import Stall

_OLDEST_FIRST = (Block.since, Block.id)


class BlockRow(BaseModel):
    """One task that cannot go on."""

    id: str = Field(description="`b7` is a block. `b7/load` is a task that only waits behind it.")
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    state: NodeState
    reason: Reason
    message: str
    owner: str
    since: datetime
    sla_at: datetime | None
    next_check_at: datetime | None
    watched: bool = Field(
        default=False,
        description="A trigger watches its cause. `next_check_at` is then only when a task tries regardless.",
    )
    resume_condition: str
    cause: str | None
    acknowledged_by: str | None = None

    @property
    def key(self) -> Key:
        return self.task_id, self.map_index


class BlockPage(BaseModel):
    blocks: list[BlockRow]
    behind: list[BlockRow] = Field(description="If asked for, the tasks that wait behind `blocks`.")
    total_entries: int


def watched_causes(tx: Transaction, causes: Iterable[Cause]) -> set[int]:
    leaders = {cause.leader_id for cause in causes if cause.leader_id}
    return set(tx.all(select(Block.cause_id).where(Block.id.in_(leaders), Block.watching)) if leaders else ())


def rows_of(tx: Transaction, reach: Reach, block_ids: Iterable[int]) -> list[tuple[BlockRow, Cause]]:
    """Oldest first, each with its cause."""
    query = select(Block, Cause, Plan.run_id, Node.task_id, Node.map_index, Node.state)
    query = query.join(Block.cause).join(Block.node).join(Node.plan).where(Block.id.in_(block_ids))
    found = tx.session.execute(query.order_by(*_OLDEST_FIRST)).all()
    watched = watched_causes(tx, (each[1] for each in found))
    rows = [
        BlockRow(
            id=block.public_id,
            dag_id=block.dag_id,
            run_id=run_id,
            task_id=task_id,
            map_index=map_index,
            state=state,
            reason=block.reason,
            message=block.message,
            owner=block.owner if reach.veils(cause) else cause.owner,
            since=block.since,
            sla_at=cause.sla_at,
            next_check_at=parking.next_check(block),
            watched=block.cause_id in watched and not block.manual,
            resume_condition=block.condition,
            cause=cause.public_id,
            acknowledged_by=reach.acknowledged_by(cause),
        )
        for block, cause, run_id, task_id, map_index, state in found
    ]
    return [(row, each[1]) for row, each in zip(rows, found, strict=True)]


def stalled_row(stall: Stall, cause: Cause | None) -> BlockRow:
    task = stall.task
    message, condition = stalls.TROUBLES[stall.part]
    return BlockRow(
        id=f"{cause.public_id if cause else stall.part}/{task_label(*task.key)}",
        dag_id=task.dag_id,
        run_id=task.run_id,
        task_id=task.task_id,
        map_index=task.map_index,
        state=NodeState.BLOCKED,
        reason=Reason.RESOURCE_CAPACITY,
        message=message,
        owner=stalls.OWNER,
        since=stall.since,
        sla_at=cause.sla_at if cause else None,
        next_check_at=None,
        resume_condition=condition,
        cause=cause.public_id if cause else None,
        acknowledged_by=cause.acked_by if cause else None,
    )


def blocked_tasks(
    tx: Transaction, reach: Reach, wanted: Filter, window: Window, *, behind: bool = False
) -> BlockPage:
    """Those that the platform holds up, then the oldest first. ``behind`` reads the graph of each run."""
    held = [stalled_row(*each) for each in stalled(tx, reach, wanted)]
    rows = sorted(held, key=lambda row: (row.since, row.id))[window.offset :][: window.limit]
    ids = wanted.block_ids(tx, reach)
    skipped = max(window.offset - len(held), 0)
    page = tx.all(ids.order_by(*_OLDEST_FIRST).offset(skipped).limit(window.limit - len(rows)))
    rows += [row for row, _ in rows_of(tx, reach, page)]
    return BlockPage(
        blocks=rows, behind=_behind(tx, rows) if behind else [], total_entries=len(held) + count(tx, ids)
    )


def graph_with(tx: Transaction, dag_id: str, run_id: str, roots: Iterable[BlockRow]) -> Graph:
    """The run's graph, in which a task that the platform holds up is blocked too."""
    graph = lookup.graph(tx, dag_id, run_id)
    graph.states = {**graph.states, **{row.key: row.state for row in roots if row.key in graph.states}}
    return graph


def rows_behind(graph: Graph, roots: Iterable[BlockRow]) -> list[BlockRow]:
    by_key = {row.key: row for row in roots}
    return [
        root.model_copy(
            update={
                "id": f"{root.id.partition('/')[0]}/{task_label(*key)}",
                "task_id": key[0],
                "map_index": key[1],
                "state": NodeState.BLOCKED,
                "reason": Reason.UPSTREAM_DEPENDENCY,
                "message": f"Behind {graph.label(root_key)}, blocked on {root.reason}: {root.message}",
                "resume_condition": f"{graph.label(root_key)} goes on",
            }
        )
        for key, root_key in graph.root_causes().items()
        if (root := by_key.get(root_key))
    ]


def _behind(tx: Transaction, rows: Sequence[BlockRow]) -> list[BlockRow]:
    runs: dict[tuple[str, str], list[BlockRow]] = defaultdict(list)
    for row in rows:
        runs[row.dag_id, row.run_id].append(row)
    return [
        row
        for run, roots in runs.items()
        if tx.airflow.run(*run)
        for row in rows_behind(graph_with(tx, *run, roots), roots)
    ]
