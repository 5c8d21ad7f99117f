"""Causes, one row each, however many tasks wait."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Select, case, func, select

from airflow_blocked.core.states import Reason
from airflow_blocked.ledger import stalls
from airflow_blocked.ledger.blocks import NOT_RESUMABLE
from airflow_blocked.ledger.queries.blocked import BlockRow, rows_of, stalled_row
from airflow_blocked.ledger.queries.effects import EffectRow, effect_row
from airflow_blocked.ledger.queries.history import HistoryLine, history, undelivered
from airflow_blocked.ledger.queries.questions import QuestionDetail, question_of
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.queries.selection import Filter, Window, has_status
from airflow_blocked.ledger.queries.stalled import stalled
from airflow_blocked.ledger.tables import Block, Cause, CauseKind, Effect, Event, Message, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

MAX_OWNERS = 200


class CauseRow(BaseModel):
    """What one or more tasks wait for."""

    id: str
    kind: CauseKind
    subject: str
    reason: Reason
    message: str
    owner: str
    needs_person: bool
    resumable: bool = Field(description="If not, it takes an answer, a settlement or a higher limit.")
    since: datetime
    ended_at: datetime | None
    sla_at: datetime | None
    next_check_at: datetime | None
    watched: bool = Field(description="A trigger watches it. `next_check_at` is then only the fallback.")
    resume_condition: str | None
    waiting: int
    dags: dict[str, int] = Field(description="How many tasks of each Dag wait.")
    oldest: BlockRow | None = Field(description="The task that has waited longest.")
    signal: str | None = Field(description="The name of the signal that would end it.")
    probe: str | None = Field(description="What is wrong with its probe.")
    acknowledged_by: str | None
    undelivered: list[str]


class CausePage(BaseModel):
    """The counts are of all causes that match, and not only of this page."""

    causes: list[CauseRow]
    total_entries: int
    tasks: int
    overdue: int
    needs_person: int
    owners: list[str] = Field(description=f"The first {MAX_OWNERS} of their owners, for a filter to offer.")


class CauseDetail(CauseRow):
    leader: str | None
    question: QuestionDetail | None
    effect: EffectRow | None
    history: list[HistoryLine]


def open_causes(tx: Transaction, reach: Reach, wanted: Filter, window: Window) -> CausePage:
    """The platform's own troubles, then the overdue, then those that need a person, then by their SLA."""
    matching = wanted.block_ids(tx, reach)
    platform = _platform_rows(tx, reach, wanted)
    rows = platform[window.offset :][: window.limit]

    listed, tasks = wanted.on_causes(tx, reach)
    overdue, needs_person = has_status(tx, "overdue"), has_status(tx, "needs_person")
    in_hand = has_status(tx, "acknowledged") | Cause.sla_at.is_(None)
    urgency = case((in_hand, 3), (overdue, 0), (needs_person, 1), else_=2)
    ranked = select(Cause.id).where(*listed).order_by(urgency, Cause.sla_at, Cause.id)
    page = tx.all(ranked.offset(max(window.offset - len(platform), 0)).limit(window.limit - len(rows)))
    # By owner, so that one pass over the causes gives both. A veiled cause shows its blocks' owners.
    veiled = reach.veiled_causes(tx)
    counts = (func.count(), func.count(case((overdue, 1))), func.count(case((needs_person, 1))))
    owner = case((Cause.id.in_(veiled), None), else_=Cause.owner) if veiled else Cause.owner
    totals = tx.session.execute(select(owner.label("shown"), *counts).where(*listed).group_by("shown")).all()
    causes, late, personal = (sum(int(row[column]) for row in totals) for column in (1, 2, 3))
    owners = {row.shown for row in totals if row.shown is not None}
    if veiled:
        owners.update(
            tx.all(matching.where(Block.cause_id.in_(veiled)).with_only_columns(Block.owner).distinct())
        )
    return CausePage(
        causes=rows + _rows(tx, reach, page, matching),
        total_entries=causes + len(platform),
        tasks=tasks + sum(row.waiting for row in platform),
        overdue=late + sum(bool(row.sla_at and row.sla_at <= tx.now) for row in platform),
        needs_person=personal,
        owners=sorted(owners)[:MAX_OWNERS],
    )


def _rows(tx: Transaction, reach: Reach, ids: Sequence[int], matching: Select[int]) -> list[CauseRow]:
    dags: dict[int, dict[str, int]] = defaultdict(dict)
    first: dict[int, int] = {}
    columns = (Block.cause_id, Block.dag_id, func.count(), func.min(Block.id))
    counted = matching.where(Block.cause_id.in_(ids)).with_only_columns(*columns).group_by(*columns[:2])
    for cause_id, dag_id, waiting, block_id in tx.session.execute(counted.order_by(Block.dag_id)):
        dags[cause_id][dag_id] = waiting
        first[cause_id] = min(block_id, first.get(cause_id, block_id))
    oldest = {cause.id: (cause, row) for row, cause in rows_of(tx, reach, first.values())}
    letters = defaultdict(list)
    for message, text in undelivered(tx, Message.cause_id.in_(ids)):
        letters[message.cause_id].append(text)
    # A cause may have lost its last block since it was listed.
    return [_row(reach, *oldest[each], dags[each], letters[each]) for each in ids if each in oldest]


def _platform_rows(tx: Transaction, reach: Reach, wanted: Filter) -> list[CauseRow]:
    if not stalls.open_causes(tx):
        return []
    held: dict[Cause, list[BlockRow]] = defaultdict(list)
    for stall, cause in stalled(tx, reach, wanted):
        if cause:
            held[cause].append(stalled_row(stall, cause))
    return [
        _row(
            reach,
            cause,
            min(held[cause], key=lambda row: row.since),
            Counter(row.dag_id for row in held[cause]),
            [text for _, text in undelivered(tx, Message.cause_id == cause.id)],
        )
        for cause in sorted(held, key=lambda cause: cause.id)
    ]


def _row(
    reach: Reach, cause: Cause, own: BlockRow | None, dags: Mapping[str, int], letters: list[str]
) -> CauseRow:
    """``own`` is a block within reach. It speaks for a cause that is veiled."""
    veiled = reach.veils(cause)
    if veiled:
        letters = ["A message about this has not been delivered."] if letters else []
        reason, message = (own.reason, own.message) if own else (cause.reason, "")
        owner, since = (own.owner, own.since) if own else ("", cause.opened_at)
    else:
        reason, message, owner, since = cause.reason, cause.message, cause.owner, cause.opened_at
    oldest = own if dags else None
    return CauseRow(
        id=cause.public_id,
        kind=cause.kind,
        subject=cause.subject,
        reason=reason,
        message=message,
        owner=owner,
        needs_person=cause.needs_person,
        resumable=cause.kind not in NOT_RESUMABLE,
        since=since,
        ended_at=cause.closed_at,
        sla_at=cause.sla_at,
        next_check_at=cause.next_check_at or (oldest.next_check_at if oldest else None),
        watched=bool(oldest and oldest.watched),
        resume_condition=oldest.resume_condition if oldest else None,
        waiting=sum(dags.values()),
        dags=dict(dags),
        oldest=oldest,
        signal=signal_of(cause),
        probe=probe_note(reach, cause),
        acknowledged_by=reach.acknowledged_by(cause),
        undelivered=letters,
    )


def signal_of(cause: Cause) -> str | None:
    # Apart from a hash, the ledger has the name only in the subject, quoted as Python quotes it.
    return ast.literal_eval(cause.subject.removeprefix("signal ")) if cause.kind == "signal" else None


def probe_note(reach: Reach, cause: Cause) -> str | None:
    if cause.probe_note and reach.veils(cause):
        return "The probe has failed or is slow, so a task tries too."
    return cause.probe_note


def cause_detail(tx: Transaction, reach: Reach, cause: Cause) -> CauseDetail:
    wanted, veiled = Filter(cause=cause), reach.veils(cause)
    of_cause = select(Block).where(Block.cause_id == cause.id, reach.limits(Block.dag_id))
    block = tx.session.scalar(of_cause.order_by(Block.id).limit(1))
    rows = (
        _platform_rows(tx, reach, wanted)
        if cause.kind == "platform"
        else _rows(tx, reach, [cause.id], wanted.block_ids(tx, reach))
    )
    if not rows:
        letters = [text for _, text in undelivered(tx, Message.cause_id == cause.id)]
        rows = [_row(reach, cause, rows_of(tx, reach, [block.id])[0][0] if block else None, {}, letters)]

    leader = tx.session.scalar(of_cause.where(Block.id == cause.leader_id))
    effect = tx.session.scalar(select(Effect).where(Effect.key == cause.about))
    lines = (Event.cause_id == cause.id) & (Event.node_id.is_(None) | (Event.kind != "unblocked"))
    if veiled:
        lines &= Event.node_id.in_(select(Node.id).join(Plan).where(reach.limits(Plan.dag_id)))
    return CauseDetail(
        **dict(rows[0]),
        leader=leader.public_id if leader else None,
        question=question_of(tx, block),
        effect=effect_row(effect) if effect else None,
        history=history(tx, lines),
    )
