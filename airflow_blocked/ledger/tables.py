"""
The ledger's tables.

A plan's row guards its nodes, and a cause's row guards its blocks. Locks are taken in the order plan,
dependencies, effects and purse, causes, messages. While it holds one, the ledger never waits for a
row of Airflow's.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar, Literal

from airflow.models.base import StringID
from sqlalchemy import Double, Enum, ForeignKey, Index, MetaData, String, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from airflow_blocked.core.address import Address
from airflow_blocked.core.breaker import Health
from airflow_blocked.core.budgets import Budget
from airflow_blocked.core.effects import Status
from airflow_blocked.core.event import Kind
from airflow_blocked.core.layout import Slot
from airflow_blocked.core.protocol import CallRecord
from airflow_blocked.core.replay.journal import FORMAT
from airflow_blocked.core.rules import Chain, Limits, NodeRules, PlanRules, strictest
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import task_label
from airflow_blocked.core.verdict import Credential
from airflow_blocked.ledger.columns import Id, Json, LongText, Utc

CauseKind = Literal[
    "own",
    "dependency",
    "capacity",
    "credential",
    "trigger",
    "signal",
    "budget",
    "suspension",
    "platform",
    "question",
    "effect",
    "limit",
    "divergence",
]
Hash = String(32)
Word = String(40)


def _by_value(kind: type[NodeState | Reason]) -> Enum:
    return Enum(kind, native_enum=False, length=40, values_callable=lambda each: [m.value for m in each])


class Row(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "idx_%(table_name)s_%(column_0_N_name)s",
            "uq": "%(table_name)s_%(column_0_N_name)s_uq",
            "fk": "%(table_name)s_%(column_0_name)s_fkey",
            "pk": "%(table_name)s_pkey",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: Utc,
        str: Text,
        float: Double(),
        NodeState: _by_value(NodeState),
        Reason: _by_value(Reason),
    }

    id: Mapped[int] = mapped_column(Id, primary_key=True, sort_order=-1)


def _part_of(table: str, *, index: bool = True) -> Any:
    return mapped_column(Id, ForeignKey(f"blocked_{table}.id", ondelete="CASCADE"), index=index)


class Plan(Row):
    """One Dag run."""

    __tablename__ = "blocked_plan"
    __table_args__ = (Index(None, "dag_id", "run_id"),)

    #: Tells this run from a deleted one that had the same ids.
    key: Mapped[str] = mapped_column(Hash, unique=True)
    dag_id: Mapped[str] = mapped_column(StringID())
    run_id: Mapped[str] = mapped_column(StringID())
    team: Mapped[str | None] = mapped_column(StringID())
    is_test: Mapped[bool]
    #: The key and the run id of its first generation.
    lineage: Mapped[str] = mapped_column(Hash, index=True)
    first_run_id: Mapped[str] = mapped_column(StringID())
    generation: Mapped[int] = mapped_column(default=1)
    carried: Mapped[str | None] = mapped_column(LongText)
    #: Its compensation task has run, and must be cleared if any other task is.
    compensated: Mapped[bool] = mapped_column(default=False)
    skipped_seconds: Mapped[float] = mapped_column(default=0.0)
    rules: Mapped[PlanRules] = mapped_column(Json(PlanRules))
    #: What a plan given as data has asked for, and since when. ``rules`` includes it.
    asked: Mapped[PlanRules | None] = mapped_column(Json(PlanRules))
    asked_at: Mapped[datetime | None]
    clear_number: Mapped[int]
    #: When its first node entered, or its run started. A clear sets it anew.
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)
    retries: Mapped[int] = mapped_column(default=0)
    extra_retries: Mapped[int] = mapped_column(default=0)
    suspended_by: Mapped[str | None]
    stop: Mapped[Literal["cancelled", "fail_fast", "continued"] | None] = mapped_column(Word)
    stop_note: Mapped[str | None]
    #: For each task id and dependency: the cause of its latest refused logins, and how many in a row.
    denials: Mapped[dict[str, tuple[int, int]]] = mapped_column(
        Json(dict[str, tuple[int, int]]), default=dict
    )

    @property
    def deadline(self) -> datetime | None:
        return self.started_at + self.rules.timeout if self.started_at and self.rules.timeout else None

    @property
    def skipped(self) -> timedelta:
        return timedelta(seconds=self.skipped_seconds)


class Node(Row):
    """One task instance, across its tries."""

    __tablename__ = "blocked_node"
    __table_args__ = (UniqueConstraint("plan_id", "task_id", "map_index"),)

    plan_id: Mapped[int] = _part_of("plan", index=False)
    task_id: Mapped[str] = mapped_column(StringID())
    map_index: Mapped[int]
    rules: Mapped[NodeRules] = mapped_column(Json(NodeRules))
    input_hash: Mapped[str | None] = mapped_column(Hash)
    #: Set if it had a journal or receipts in format 1: the hash that its input had then.
    format1_input_hash: Mapped[str | None] = mapped_column(Hash)

    state: Mapped[NodeState]
    #: Airflow has recorded its end, so the watchdog need not look at it.
    settled: Mapped[bool] = mapped_column(default=False, index=True)
    #: How it failed or was cancelled, as a code and in words.
    ending: Mapped[str | None] = mapped_column(Word)
    note: Mapped[str | None]
    reason: Mapped[Reason | None]
    #: The ledger has decided that it fails, and holds to that until a clear.
    doomed: Mapped[bool] = mapped_column(default=False)

    retries: Mapped[int] = mapped_column(default=0)
    #: Those of its steps' own, which only the plan has paid for.
    step_retries: Mapped[int] = mapped_column(default=0, server_default="0")
    crashes: Mapped[int] = mapped_column(default=0)
    #: The budget that could not pay for the retry that it waits for.
    debt: Mapped[Budget | None] = mapped_column(Word)
    skipped_rechecks: Mapped[int] = mapped_column(default=0)

    started_at: Mapped[datetime]
    #: When the body last began, and when it last got further than before.
    went_at: Mapped[datetime | None]
    progress_at: Mapped[datetime]
    first_outage_at: Mapped[datetime | None]
    retry_at: Mapped[datetime | None]
    deadline: Mapped[datetime | None]
    was_ready: Mapped[bool] = mapped_column(default=False)
    in_body: Mapped[bool] = mapped_column(default=False)
    #: Its last wait was ours, not the operator's own.
    parked: Mapped[bool] = mapped_column(default=False)
    has_continuation: Mapped[bool] = mapped_column(default=False)
    #: It has been cleared, and its plan has had its fresh clock for that.
    clear_seen: Mapped[bool] = mapped_column(default=False)
    plain_xcom: Mapped[bool] = mapped_column(default=False)
    has_journal: Mapped[bool] = mapped_column(default=False)
    #: When the first of the steps and cursors that it has was stored.
    journal_since: Mapped[datetime | None]
    #: How many lines of call history it has.
    call_count: Mapped[int] = mapped_column(default=0, server_default="0")
    has_effects: Mapped[bool] = mapped_column(default=False)
    #: One of its effects has been undone since it ran.
    undone: Mapped[bool] = mapped_column(default=False)
    artifacts: Mapped[tuple[str, ...]] = mapped_column(Json(tuple[str, ...]), default=tuple)

    #: Airflow's numbers. A ``max_tries`` that we did not set means a clear.
    attempt_id: Mapped[str] = mapped_column(String(36))
    try_number: Mapped[int]
    max_tries: Mapped[int]
    #: The last try whose end has been paid for.
    accounted_try: Mapped[int]

    launch: Mapped[str] = mapped_column(Hash, index=True)
    past_launches: Mapped[tuple[str, ...]] = mapped_column(Json(tuple[str, ...]), default=tuple)
    sequence: Mapped[int] = mapped_column(default=0)
    reply: Mapped[str | None] = mapped_column(LongText)

    plan: Mapped[Plan] = relationship()

    @property
    def label(self) -> str:
        return self.rules.name or task_label(self.task_id, self.map_index)

    @property
    def address(self) -> Address:
        return Address(self.plan.dag_id, self.plan.run_id, self.task_id, self.map_index)


class Layout(Row):
    """The nodes of one ``run_plan``, by the map indexes of its task."""

    __tablename__ = "blocked_layout"
    __table_args__ = (UniqueConstraint("plan_id", "task_id"),)

    plan_id: Mapped[int] = _part_of("plan", index=False)
    task_id: Mapped[str] = mapped_column(StringID())
    digest: Mapped[str] = mapped_column(Hash)
    slots: Mapped[tuple[Slot, ...]] = mapped_column(Json(tuple[Slot, ...]))


class Dependency(Row):
    __tablename__ = "blocked_dependency"

    key: Mapped[str] = mapped_column(Hash, unique=True)
    name: Mapped[str]
    team: Mapped[str | None] = mapped_column(StringID())
    #: Set if it belongs to one Dag, or to one test run.
    dag_id: Mapped[str | None] = mapped_column(StringID())
    plan_id: Mapped[int | None] = _part_of("plan")
    #: Each Dag's settings, and when it last gave them.
    declared: Mapped[dict[str, tuple[Limits, datetime]]] = mapped_column(
        Json(dict[str, tuple[Limits, datetime]]), default=dict
    )
    health: Mapped[Health] = mapped_column(Json(Health))

    @property
    def limits(self) -> Limits:
        return strictest(limits for limits, _ in self.declared.values())


class Place(Row):
    """A node's share of a dependency's ``concurrency``. It counts while the node is in its body."""

    __tablename__ = "blocked_place"
    __table_args__ = (UniqueConstraint("dependency_id", "node_id"),)

    dependency_id: Mapped[int] = _part_of("dependency", index=False)
    node_id: Mapped[int] = _part_of("node")


class Cause(Row):
    """What one or more nodes wait for, from the first of their blocks to the end of the last."""

    __tablename__ = "blocked_cause"

    key: Mapped[str] = mapped_column(Hash)
    #: ``key`` while tasks may join it, so that there is only one.
    open_key: Mapped[str | None] = mapped_column(Hash, unique=True)
    kind: Mapped[CauseKind] = mapped_column(Word)
    subject: Mapped[str]
    #: Set if it belongs to one plan.
    plan_id: Mapped[int | None] = _part_of("plan")
    dependency_id: Mapped[int | None] = _part_of("dependency")
    is_test: Mapped[bool] = mapped_column(default=False)
    reason: Mapped[Reason]
    message: Mapped[str]
    needs_person: Mapped[bool] = mapped_column(default=False)
    opened_at: Mapped[datetime]
    closed_at: Mapped[datetime | None] = mapped_column(index=True)

    leader_id: Mapped[int | None] = mapped_column(Id)
    next_check_at: Mapped[datetime | None]
    #: Its waiters have been released, and none has come back with the same error.
    cleared: Mapped[bool] = mapped_column(default=False)
    probe_note: Mapped[str | None]
    probe_passed: Mapped[bool] = mapped_column(default=False)
    probe_broken: Mapped[bool] = mapped_column(default=False)
    credentials: Mapped[tuple[Credential, ...]] = mapped_column(Json(tuple[Credential, ...]), default=tuple)
    credential_hash: Mapped[str | None] = mapped_column(Hash)

    chain: Mapped[Chain | None] = mapped_column(Json(Chain))
    owner: Mapped[str]
    sla_at: Mapped[datetime | None]
    #: How many levels have been told, and when the next is due.
    told: Mapped[int] = mapped_column(default=0)
    escalate_at: Mapped[datetime | None] = mapped_column(index=True)
    acked_by: Mapped[str | None]
    #: The key of the question or effect that it is about.
    about: Mapped[str | None] = mapped_column(Hash)
    #: Every Dag that has waited for it. Its message, owner and history may come from any of them.
    dag_ids: Mapped[tuple[str, ...]] = mapped_column(Json(tuple[str, ...]), default=tuple)

    dependency: Mapped[Dependency | None] = relationship()

    @property
    def public_id(self) -> str:
        return f"c{self.id}"


class Block(Row):
    """One node's wait for one cause. It stays open while the node tries again, so its clock runs on."""

    __tablename__ = "blocked_block"
    __table_args__ = (Index(None, "cause_id", "ended_at"), Index(None, "ended_at"))

    node_id: Mapped[int] = _part_of("node")
    cause_id: Mapped[int] = _part_of("cause", index=False)
    #: Its plan's, so that the board needs no join to leave out what a reader may not see.
    dag_id: Mapped[str] = mapped_column(StringID())
    #: Whom its own task names. The cause's owner may come from another Dag.
    owner: Mapped[str]
    reason: Mapped[Reason]
    message: Mapped[str]
    condition: Mapped[str]
    since: Mapped[datetime]
    ended_at: Mapped[datetime | None]
    outcome: Mapped[str | None] = mapped_column(Word)

    #: False while the node tries again.
    waiting: Mapped[bool] = mapped_column(default=True)
    #: Only a person can end it.
    manual: Mapped[bool] = mapped_column("is_manual", default=False)  # MySQL reserves the plain word.
    by_design: Mapped[bool] = mapped_column(default=False)
    adopted: Mapped[bool] = mapped_column(default=False)
    #: The escalation that its task has, and whether the block itself named it.
    chain_key: Mapped[str | None] = mapped_column(Hash)
    own_chain: Mapped[bool] = mapped_column(default=False)
    #: Its body must run, to make that escalation again.
    needs_body: Mapped[bool] = mapped_column(default=False)
    #: When it was woken to carry a letter.
    called_at: Mapped[datetime | None]
    #: ``None`` while it waits to be released.
    next_check_at: Mapped[datetime | None]
    expires_at: Mapped[datetime]
    checks: Mapped[int] = mapped_column(default=0)
    #: When it last tried, or had its turn to.
    checked_at: Mapped[datetime | None]
    resumed_by: Mapped[str | None]
    fired: Mapped[bool] = mapped_column(default=False)

    canary: Mapped[bool] = mapped_column(default=False)
    can_watch: Mapped[bool] = mapped_column(default=False)
    watching: Mapped[bool] = mapped_column(default=False)

    #: Set while it is parked in Airflow: since when, its own timer, and the latest that it may wake.
    parked_at: Mapped[datetime | None] = mapped_column(index=True)
    timer_at: Mapped[datetime | None]
    wake_by: Mapped[datetime | None]

    node: Mapped[Node] = relationship()
    cause: Mapped[Cause] = relationship()

    @property
    def public_id(self) -> str:
        return f"b{self.id}"


class Signal(Row):
    __tablename__ = "blocked_signal"
    __table_args__ = (UniqueConstraint("plan_id", "key"),)

    plan_id: Mapped[int] = _part_of("plan", index=False)
    #: Of its name and its number among the run's signals of that name.
    key: Mapped[str] = mapped_column(Hash)
    payload: Mapped[str | None] = mapped_column(LongText)


class Wait(Row):
    """The clock of one ``wait_for``. Once it has run out, a replay finds that it has."""

    __tablename__ = "blocked_wait"
    __table_args__ = (UniqueConstraint("node_id", "key"),)

    node_id: Mapped[int] = _part_of("node", index=False)
    key: Mapped[str] = mapped_column(Hash)
    expires_at: Mapped[datetime | None]
    timed_out: Mapped[bool] = mapped_column(default=False)
    #: Which of the signals of its name it waits for.
    number: Mapped[int] = mapped_column(default=1, server_default="1")


class Question(Row):
    __tablename__ = "blocked_question"

    node_id: Mapped[int] = _part_of("node")
    key: Mapped[str] = mapped_column(Hash)
    #: The author's key, with its round.
    label: Mapped[str | None]
    shown: Mapped[str] = mapped_column(Hash)
    subject: Mapped[str]
    body: Mapped[str | None] = mapped_column(LongText)
    approvers: Mapped[tuple[tuple[str, str], ...]] = mapped_column(Json(tuple[tuple[str, str], ...]))
    status: Mapped[Literal["open", "approved", "rejected", "timed_out"]] = mapped_column(Word, index=True)
    #: A clear or a changed text has made it void.
    withdrawn: Mapped[bool] = mapped_column(default=False)
    expires_at: Mapped[datetime | None]
    #: When Airflow stopped taking answers to it.
    closed_at: Mapped[datetime | None]
    answered_at: Mapped[datetime | None]
    answered_by: Mapped[str | None]
    comment: Mapped[str | None]

    node: Mapped[Node] = relationship()

    @property
    def options(self) -> tuple[str, str]:
        # Airflow's answers carry no question id. With ours in the options, it refuses a stale page's.
        return f"Approve #{self.id}", f"Reject #{self.id}"


class Batch(Row):
    """Some of a node's journal."""

    __tablename__ = "blocked_batch"

    node_id: Mapped[int] = _part_of("node")
    key: Mapped[str] = mapped_column(Hash, unique=True)
    entries: Mapped[str | None] = mapped_column(LongText)
    format: Mapped[int] = mapped_column(default=FORMAT, server_default="1")


class Cursor(Row):
    """The latest value that a node has saved under one key."""

    __tablename__ = "blocked_cursor"
    __table_args__ = (UniqueConstraint("node_id", "key"),)

    node_id: Mapped[int] = _part_of("node", index=False)
    key: Mapped[str] = mapped_column(Hash)
    value: Mapped[str] = mapped_column(LongText)


class Calls(Row):
    """Some lines of a node's call history. Unlike its journal, they outlast its success."""

    __tablename__ = "blocked_calls"

    node_id: Mapped[int] = _part_of("node")
    size: Mapped[int]
    records: Mapped[list[CallRecord]] = mapped_column(Json(list[CallRecord]))


class Effect(Row):
    """One outside change. It outlives its node, and with ``scope="dag"`` its plan."""

    __tablename__ = "blocked_effect"

    key: Mapped[str] = mapped_column(Hash, unique=True)
    name: Mapped[str]
    label: Mapped[str]
    #: The hash of the author's key.
    own_key: Mapped[str] = mapped_column(Hash)
    origin: Mapped[str]
    scope: Mapped[Literal["plan", "dag"]] = mapped_column(Word)
    status: Mapped[Status] = mapped_column(Word, index=True)
    #: Part of the idempotency key. It rises when the change is to be made anew.
    epoch: Mapped[int] = mapped_column(default=0)
    input_hash: Mapped[str] = mapped_column(Hash)
    #: The digests of the parts of its input. Format 1 has only the hash.
    inputs: Mapped[str | None] = mapped_column(LongText)
    #: The hash of other input that a task has brought to the same key, and the parts that differ.
    conflict: Mapped[str | None] = mapped_column(Hash)
    conflict_in: Mapped[str | None]
    #: What a person has said of each such input: that it is the same change, or a separate one.
    rulings: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), default=dict)
    idempotent: Mapped[bool]

    #: Who made it, or holds its intent.
    dag_id: Mapped[str] = mapped_column(StringID())
    run_id: Mapped[str] = mapped_column(StringID())
    task: Mapped[str]
    lineage: Mapped[str] = mapped_column(Hash, index=True)
    node_id: Mapped[int | None] = mapped_column(
        Id, ForeignKey("blocked_node.id", ondelete="SET NULL"), index=True
    )
    launch: Mapped[str] = mapped_column(Hash)

    started_at: Mapped[datetime]
    #: An earlier intent has no receipt, so a refusal now does not show that it never happened.
    was_in_doubt: Mapped[bool] = mapped_column(default=False)
    confirmed_at: Mapped[datetime | None]
    result: Mapped[str | None] = mapped_column(LongText)
    #: What the call changed in its own input, which a replay changes too.
    writes: Mapped[str | None] = mapped_column(LongText)
    problem: Mapped[str | None]
    undo_arguments: Mapped[str | None] = mapped_column(LongText)

    @property
    def public_id(self) -> str:
        return f"e{self.id}"

    @property
    def title(self) -> str:
        return f"{self.name}({self.label})"


class Purse(Row):
    """What all generations of a plan have spent, and what people have added to its limits."""

    __tablename__ = "blocked_purse"

    lineage: Mapped[str] = mapped_column(Hash, unique=True)
    spent: Mapped[dict[str, Decimal]] = mapped_column(Json(dict[str, Decimal]))
    extra: Mapped[dict[str, Decimal]] = mapped_column(Json(dict[str, Decimal]))


class Message(Row):
    """One message to people, and how far its delivery has got."""

    __tablename__ = "blocked_message"

    #: The event's id. It also keeps one message from being made twice.
    key: Mapped[str] = mapped_column(Hash, unique=True)
    kind: Mapped[Kind] = mapped_column(Word)
    cause_id: Mapped[int | None] = _part_of("cause")
    #: The node that it is about, or that ended its cause.
    node_id: Mapped[int | None] = _part_of("node")
    dag_id: Mapped[str | None] = mapped_column(StringID())
    chain: Mapped[Chain | None] = mapped_column(Json(Chain))
    levels: Mapped[tuple[int, ...]] = mapped_column(Json(tuple[int, ...]))
    note: Mapped[str | None]
    created_at: Mapped[datetime]
    #: When it may next be handed to a worker. ``None`` once it is delivered or dropped.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    tries: Mapped[int] = mapped_column(default=0)
    reached: Mapped[tuple[int, ...]] = mapped_column(Json(tuple[int, ...]), default=tuple)
    error: Mapped[str | None]
    delivered_at: Mapped[datetime | None]
    fallback_at: Mapped[datetime | None]

    cause: Mapped[Cause | None] = relationship()
    node: Mapped[Node | None] = relationship()

    @property
    def owner(self) -> str:
        return (
            self.chain.levels[self.levels[-1]].owner if self.chain else self.cause.owner if self.cause else ""
        )


class Event(Row):
    """One line of history."""

    __tablename__ = "blocked_event"

    plan_id: Mapped[int | None] = _part_of("plan")
    node_id: Mapped[int | None] = mapped_column(Id, index=True)
    cause_id: Mapped[int | None] = mapped_column(Id, index=True)
    at: Mapped[datetime]
    kind: Mapped[str] = mapped_column(Word)
    text: Mapped[str]
    actor: Mapped[str | None]


class Lease(Row):
    """Which API server runs the watchdog. There is one row."""

    __tablename__ = "blocked_lease"

    holder: Mapped[str] = mapped_column(Hash)
    expires_at: Mapped[datetime]
