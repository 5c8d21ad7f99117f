"""What people on call can see."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from sqlalchemy import func, or_, select
from sqlalchemy.orm import contains_eager, joinedload

from airflow_blocked.core.checkpoint import Checkpoint
from airflow_blocked.core.graph import Key
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import span, task_label
from airflow_blocked.ledger import (
    blocks,
    dependencies,
    effects,
    limits,
    lookup,
    nodes,
    parking,
    plans,
    questions,
    stalls,
)
from airflow_blocked.ledger.tables import Block, Cause, Dependency, Effect, Event, Message, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

MAX_HISTORY = 200


class BlockRow(BaseModel):
    """One task that cannot go on."""

    id: str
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
    resume_condition: str
    cause: str | None
    acknowledged_by: str | None = None


class HistoryLine(BaseModel):
    at: datetime
    kind: str
    text: str
    actor: str | None


class CauseDetail(BaseModel):
    id: str
    kind: str
    subject: str
    reason: Reason
    message: str
    owner: str
    since: datetime
    ended_at: datetime | None
    sla_at: datetime | None
    next_check_at: datetime | None
    waiting: int
    leader: str | None
    probe: str | None
    acknowledged_by: str | None
    undelivered: list[str]
    history: list[HistoryLine]


class QuestionDetail(BaseModel):
    subject: str
    body: str | None
    approvers: list[str]
    expires_at: datetime | None


class EffectRow(BaseModel):
    id: str
    name: str
    key: str
    status: str
    scope: str
    dag_id: str
    run_id: str
    task: str
    started_at: datetime
    problem: str | None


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
    block: BlockRow | None
    probe: str | None
    question: QuestionDetail | None
    undelivered: list[str]
    checkpoint: Checkpoint
    history: list[HistoryLine]


class NodeRow(BaseModel):
    task_id: str
    map_index: int
    state: NodeState
    reason: Reason | None
    note: str | None
    retries: int
    crashes: int


class Budget(BaseModel):
    retry_budget: int | None
    retries_spent: int
    deadline: datetime | None
    limits: dict[str, Decimal] = {}
    spent: dict[str, Decimal] = {}


class PlanDetail(BaseModel):
    dag_id: str
    run_id: str
    state: str
    generation: int
    budget: Budget
    nodes: list[NodeRow]
    history: list[HistoryLine]


class DependencyRow(BaseModel):
    name: str
    dag_id: str | None
    team: str | None
    breaker: str
    failures: int
    threshold: int
    waiting: int
    next_check_at: datetime | None
    cool_until: datetime | None
    last_success: datetime | None
    rate: str | None
    concurrency: int | None
    in_use: int | None
    cause: str | None
    probe: str | None


def _row(block: Block) -> BlockRow:
    node, cause = block.node, block.cause
    return BlockRow(
        id=block.public_id,
        dag_id=node.plan.dag_id,
        run_id=node.plan.run_id,
        task_id=node.task_id,
        map_index=node.map_index,
        state=node.state,
        reason=block.reason,
        message=block.message,
        owner=cause.owner,
        since=block.since,
        sla_at=cause.sla_at,
        next_check_at=parking.next_check(block),
        resume_condition=block.condition,
        cause=cause.public_id,
        acknowledged_by=cause.acked_by,
    )


def blocked_tasks(tx: Transaction, dag_id: str | None = None, run_id: str | None = None) -> list[BlockRow]:
    """Blocked tasks, oldest first, then those that wait behind them."""
    query = (
        select(Block)
        .join(Block.node)
        .join(Node.plan)
        .where(Block.ended_at.is_(None), ~Block.by_design)
        .where(
            *(column == value for column, value in ((Plan.dag_id, dag_id), (Plan.run_id, run_id)) if value)
        )
        .options(contains_eager(Block.node).contains_eager(Node.plan), joinedload(Block.cause))
        .order_by(Block.id)
    )
    runs: dict[tuple[str, str], dict[Key, BlockRow]] = defaultdict(dict)
    parked = set()
    for block in tx.all(query):
        address = block.node.address
        runs[address[:2]][address[2:]] = _row(block)
        if block.parked_at:
            parked.add(address)
    for row in _stalled(tx):
        wanted = dag_id in (None, row.dag_id) and run_id in (None, row.run_id)
        if wanted and (row.dag_id, row.run_id, row.task_id, row.map_index) not in parked:
            runs[row.dag_id, row.run_id][row.task_id, row.map_index] = row

    roots = sorted((row for rows in runs.values() for row in rows.values()), key=lambda row: row.since)
    return [*roots, *(row for run, rows in runs.items() for row in _behind(tx, *run, rows))]


def _stalled(tx: Transaction) -> list[BlockRow]:
    causes, rows = stalls.open_causes(tx), []
    for stall in stalls.find(tx):
        task, cause = stall.task, causes.get(stall.part)
        message, condition = stalls.TROUBLES[stall.part]
        rows.append(
            BlockRow(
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
            )
        )
    return rows


def _behind(tx: Transaction, dag_id: str, run_id: str, roots: dict[Key, BlockRow]) -> list[BlockRow]:
    if not tx.airflow.run(dag_id, run_id):
        return []
    graph = lookup.graph(tx, dag_id, run_id)
    graph.states = {**graph.states, **{key: row.state for key, row in roots.items() if key in graph.states}}
    return [
        root.model_copy(
            update={
                "id": f"{root.id.partition('/')[0]}/{task_label(*key)}",
                "task_id": key[0],
                "map_index": key[1],
                "reason": Reason.UPSTREAM_DEPENDENCY,
                "message": f"Behind {graph.label(root_key)}, blocked on {root.reason}: {root.message}",
                "resume_condition": f"{graph.label(root_key)} goes on",
            }
        )
        for key, root_key in graph.root_causes().items()
        if (root := roots.get(root_key))
    ]


def _history(tx: Transaction, *conditions: Any) -> list[HistoryLine]:
    latest = tx.all(select(Event).where(*conditions).order_by(Event.id.desc()).limit(MAX_HISTORY))
    return [HistoryLine(at=e.at, kind=e.kind, text=e.text, actor=e.actor) for e in reversed(latest)]


def _waiting(tx: Transaction, cause: Cause) -> int:
    return tx.session.scalar(select(func.count()).select_from(blocks.open_on(cause).subquery())) or 0


def _undelivered(tx: Transaction, about: Any) -> list[str]:
    pending = Message.delivered_at.is_(None) & (Message.due_at.is_not(None) | Message.error.is_not(None))
    return [
        f"To {message.owner}: {message.error or 'no worker has taken it yet.'}"
        for message in tx.all(select(Message).where(about, pending).order_by(Message.id))
    ]


def _question(tx: Transaction, block: Block) -> QuestionDetail:
    asked = questions.last_of(tx, block)
    names = [name for _, name in asked.approvers]
    return QuestionDetail(
        subject=asked.subject, body=asked.body, approvers=names, expires_at=asked.expires_at
    )


def effect_rows(tx: Transaction, dag_id: str | None, run_id: str | None, *, limit: int) -> list[EffectRow]:
    """Those that need a person first, then the newest."""
    wanted = (
        column == value for column, value in ((Effect.dag_id, dag_id), (Effect.run_id, run_id)) if value
    )
    unsettled = Effect.status.in_(["in_doubt", "undo_in_doubt"]) | Effect.conflict.is_not(None)
    query = (
        select(Effect).where(Effect.status != "absent", *wanted).order_by(unsettled.desc(), Effect.id.desc())
    )
    return [
        EffectRow(
            id=effect.public_id,
            name=effect.name,
            key=effect.label,
            status="conflict" if effect.conflict else effect.status,
            scope=effect.scope,
            dag_id=effect.dag_id,
            run_id=effect.run_id,
            task=effect.task,
            started_at=effect.started_at,
            problem=effects.trouble(effect) if effects.needs_person(effect) else effect.problem,
        )
        for effect in tx.all(query.limit(limit))
    ]


def cause_detail(tx: Transaction, cause: Cause) -> CauseDetail:
    leader = tx.session.get(Block, cause.leader_id) if cause.leader_id else None
    return CauseDetail(
        id=cause.public_id,
        kind=cause.kind,
        subject=cause.subject,
        reason=cause.reason,
        message=cause.message,
        owner=cause.owner,
        since=cause.opened_at,
        ended_at=cause.closed_at,
        sla_at=cause.sla_at,
        next_check_at=cause.next_check_at,
        waiting=_waiting(tx, cause),
        leader=leader.public_id if leader else None,
        probe=cause.probe_note,
        acknowledged_by=cause.acked_by,
        undelivered=_undelivered(tx, Message.cause_id == cause.id),
        history=_history(
            tx, Event.cause_id == cause.id, or_(Event.node_id.is_(None), Event.kind != "unblocked")
        ),
    )


def node_detail(tx: Transaction, node: Node) -> NodeDetail:
    block, task = blocks.peek(tx, node), tx.airflow.task(node.address)
    its_causes = tx.all(select(Block.cause_id).where(Block.node_id == node.id))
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
        block=_row(block) if block else None,
        probe=block.cause.probe_note if block else None,
        question=_question(tx, block) if block and block.cause.kind == "question" else None,
        undelivered=_undelivered(tx, (Message.node_id == node.id) | Message.cause_id.in_(its_causes)),
        checkpoint=nodes.checkpoint(tx, node, block),
        history=_history(
            tx, or_(Event.node_id == node.id, Event.node_id.is_(None) & Event.cause_id.in_(its_causes))
        ),
    )


def budget(tx: Transaction, dag_id: str, run_id: str) -> Budget:
    plan = plans.find(tx, plans.find_run(tx, dag_id, run_id))
    if plan is None:
        return Budget(retry_budget=None, retries_spent=0, deadline=None)
    limit, (caps, spent) = plan.rules.retry_budget, limits.standing(tx, plan)
    return Budget(
        limits=caps,
        spent=spent,
        retry_budget=None if limit is None else limit + plan.extra_retries,
        retries_spent=plan.retries,
        deadline=plan.deadline,
    )


def plan_detail(tx: Transaction, dag_id: str, run_id: str) -> PlanDetail:
    run = plans.find_run(tx, dag_id, run_id)
    plan, known = plans.find(tx, run), lookup.nodes_of(tx, dag_id, run_id)
    blocked = {(row.task_id, row.map_index): row for row in blocked_tasks(tx, dag_id, run_id)}
    rows = []
    for key, state in lookup.graph(tx, dag_id, run_id).states.items():
        node, row = known.get(key), blocked.get(key)
        stop_note = plan.stop_note if plan and state is NodeState.CANCELLED else None
        rows.append(
            NodeRow(
                task_id=key[0],
                map_index=key[1],
                state=row.state if row else state,
                reason=row.reason if row else node.reason if node else None,
                note=row.message if row else node.note if node else stop_note,
                retries=node.retries if node else 0,
                crashes=node.crashes if node else 0,
            )
        )
    suspended = plan and plan.suspended_by and not run.has_ended
    return PlanDetail(
        dag_id=dag_id,
        run_id=run_id,
        state="cancelled" if plan and plan.stop == "cancelled" else "suspended" if suspended else run.state,
        generation=plan.generation if plan else 1,
        budget=budget(tx, dag_id, run_id),
        nodes=rows,
        history=_history(tx, Event.plan_id == plan.id, Event.node_id.is_(None)) if plan else [],
    )


def dependency_rows(tx: Transaction) -> list[DependencyRow]:
    causes = tx.all(select(Cause).where(Cause.closed_at.is_(None), Cause.dependency_id.is_not(None)))
    outages = {cause.dependency_id: cause for cause in causes if cause.kind == "dependency"}
    waiting: Counter[int] = Counter()
    for cause in causes:
        waiting[cause.dependency_id] += _waiting(tx, cause)
    rows = []
    for dependency in tx.all(select(Dependency).where(Dependency.plan_id.is_(None)).order_by(Dependency.id)):
        health, given, cause = dependency.health, dependency.limits, outages.get(dependency.id)
        rows.append(
            DependencyRow(
                name=dependency.name,
                dag_id=dependency.dag_id,
                team=dependency.team,
                breaker="open" if health.is_open else "cooling" if health.cooling(tx.now) else "closed",
                failures=health.failures,
                threshold=given.threshold,
                waiting=waiting[dependency.id],
                next_check_at=health.canary_at,
                cool_until=health.cooling(tx.now),
                last_success=health.served_at,
                rate=f"1/{span(given.interval)}" if given.interval else None,
                concurrency=given.concurrency,
                in_use=dependencies.holders(tx, dependency) if given.concurrency else None,
                cause=cause.public_id if cause else None,
                probe=cause.probe_note if cause else None,
            )
        )
    return rows
