"""The commands that a worker sends to the ledger, and the replies."""

from __future__ import annotations

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from airflow_blocked.core.effects import Inputs, Move, Status
from airflow_blocked.core.layout import Slot
from airflow_blocked.core.rules import Chain, NodeRules, PlanRules
from airflow_blocked.core.verdict import Credential, Verdict

#: Task state store keys that start with this are commands.
KEY_PREFIX = "__airflow_blocked__/"
MAX_COMMAND_BYTES = 16 * 2**20
#: After the prefix, this reads a node's journal from a batch on.
JOURNAL_KEY = "journal/"
#: A node's call history keeps at least its latest this many lines.
MAX_CALL_RECORDS = 10_000

#: What of the ledger's a block waits for, and its key.
Subject = tuple[Literal["question", "signal", "effect", "limit", "divergence"], str]


class _Message(Struct, tag=True, omit_defaults=True):
    pass


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why the body stopped."""

    message: str
    verdict: Verdict = Verdict()
    #: The author has ruled out another try, through Airflow's own signals or a retry policy.
    final: bool = False
    #: The author raised ``Blocked``; it was not read from an error.
    raised: bool = False
    #: The delay that the author's retry policy chose.
    delay: timedelta | None = None
    until: datetime | None = None
    #: The hash of the trigger that is waited for, and its class.
    trigger: tuple[str, str] | None = None
    signal: str | None = None
    #: When the wait ends by itself, which no default cuts short.
    deadline: datetime | None = None
    on: Subject | None = None
    #: A gate that waits for its time, and so is not blocked.
    by_design: bool = False
    escalation: Chain | None = None
    credentials: tuple[Credential, ...] = ()
    #: A slow hash of the credentials' values.
    credential_hash: str | None = None


class Enter(_Message):
    """May the body run?"""

    #: How long this launch has slept in its worker. ``None`` if it cannot.
    slept: timedelta | None = None
    #: Airflow resumed the task from a deferral that may be the operator's own.
    resumed: bool = False
    ready: bool = False
    #: The trigger that this task held has fired, or has failed with this error.
    fired: bool = False
    probe_error: str | None = None
    credential_hash: str | None = None


class Report(_Message):
    """The body stopped. What now?"""

    failure: Failure
    slept: timedelta | None = None
    #: It stopped in the continuation of the operator's own deferral, which the worker has saved.
    in_continuation: bool = False
    #: Airflow's runner has the error already, and can only retry or fail the task.
    too_late_to_park: bool = False


class Done(_Message):
    """The body returned, skipped its task, began a wait of its own, or was put off by its own policy."""

    outcome: Literal["succeeded", "skipped", "deferred", "rescheduled", "put_off"]


class AwaitSignal(_Message):
    name: str
    #: Which of the task's waits for that name this is, and which of its signals it takes. Both from 1.
    round: int = 1
    number: int = 1
    timeout: timedelta | None = None
    #: A payload from the run's conf, in a tuple. Only a test run heeds it.
    scripted: tuple[Any] | None = None


class Ask(_Message):
    """Has a person approved this?"""

    #: Tells it from all the task's other questions.
    key: str
    #: The author's key, with its round if it is asked in a loop.
    label: str
    subject: str
    body: str | None
    #: The hash of all that is shown, before it was redacted. An answer binds to it.
    shown: str
    #: Each one's user id and name.
    approvers: tuple[tuple[str, str], ...] = ()
    timeout: timedelta | None = None
    scripted: Literal["approve", "reject", "timeout"] | None = None


class PayRetry(_Message):
    """A step has an attempt of its own left. Can the plan's budget pay for it?"""

    text: str
    delay: timedelta
    jitter: float


class BeginEffect(_Message):
    """The intent."""

    name: str
    #: The hash of the key, and the key as it may be shown.
    key: str
    label: str
    scope: Literal["plan", "dag"]
    #: The digest of each part of its input, by name.
    inputs: dict[str, str]
    #: Where the function is defined.
    origin: str
    #: How long the outside system remembers an idempotency key, if it does.
    idempotent: timedelta | None = None
    can_reconcile: bool = False
    #: The arguments that its undo will need, if it has one.
    undo_arguments: str | None = None
    #: The parts of its input that an earlier call need not have shared.
    not_compared: tuple[str, ...] = ()
    #: Only look: write no intent and note no conflict.
    dry: bool = False
    #: What a receipt of format 1 is compared by. It is sent only when the ledger asks for it.
    format1_hash: str | None = None


class EndEffect(_Message):
    """The receipt, or word that there will be none."""

    effect: str
    outcome: Literal["confirmed", "refused", "in_doubt"]
    result: str | None = None
    #: Why there is no result.
    problem: str | None = None
    #: Set if the call changed its own input: what now counts of it, and what it wrote there.
    inputs: Inputs | None = None
    writes: str | None = None


class NextUndo(_Message):
    pass


class EndUndo(_Message):
    effect: str
    outcome: Literal["undone", "failed", "in_doubt"]


class Continue(_Message):
    state: str


class LayOut(_Message):
    """These are the nodes that the mapped task after this one will run."""

    task_id: str
    slots: tuple[Slot, ...]
    #: The hash of the whole plan.
    digest: Annotated[str, Meta(max_length=32)]


class Survey(_Message):
    """How have the nodes of this mapped task ended?"""

    task_id: str
    #: With their checkpoints.
    in_full: bool = False


class Sync(_Message):
    """Carries batches, and nothing else."""


class Delivered(_Message):
    letter: int
    #: The notifiers that have it now, by position, and the first error of the others.
    reached: tuple[int, ...]
    error: str | None = None
    #: Only the body can make the escalation that it is for.
    needs_body: bool = False


Command = (
    Enter
    | Report
    | Done
    | AwaitSignal
    | Ask
    | PayRetry
    | BeginEffect
    | EndEffect
    | NextUndo
    | EndUndo
    | Continue
    | LayOut
    | Survey
    | Sync
    | Delivered
)


class CallRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """One line of a task's call history. It holds no value. A stored format."""

    name: str
    kind: Literal["step", "effect", "answer", "sleep"]
    outcome: Literal["returned", "raised", "waiting", "in_doubt"]
    replayed: bool
    #: When it began, in seconds since 1970, and how long it took.
    at: float
    seconds: float = 0
    #: Replays of one function in a row share a line.
    count: int = 1
    cost: dict[str, Decimal] = {}
    #: The type of its error, or why it was not remembered.
    note: str = ""


class Batch(Struct, frozen=True, omit_defaults=True):
    """What a node has done since its last command. It is sent until it is known to have arrived."""

    id: str
    entries: str | None = None
    #: By the digest of their keys.
    cursors: dict[str, str] = {}
    calls: list[CallRecord] = []
    artifacts: tuple[str, ...] = ()
    spent: dict[str, Decimal] = {}
    #: What blocked the node has got through.
    progress: bool = False


class Receipt(Struct, frozen=True, omit_defaults=True):
    """One of a node's own effects."""

    #: Its name and the digest of its key.
    effect: str
    #: The ledger's key for it, and how it is shown.
    key: str
    title: str
    status: Status
    is_voided: bool = False
    #: ``None`` in format 1.
    inputs: Inputs | None = None
    #: ``None`` if it is large, and must be asked for.
    result: str | None = None
    writes: str | None = None


class JournalPage(Struct, omit_defaults=True):
    batches: list[str] = []
    #: The batch to read on from. Only the last page has the fields after this one.
    more_after: int | None = None
    #: The batches of a node that began in format 1, and the hash that its input had then.
    format1_batches: list[str] = []
    format1_input_hash: str | None = None
    cursors: dict[str, str] = {}
    #: In the order in which they were last tried.
    receipts: list[Receipt] = []
    #: What the generation before gave to ``continue_as_new``.
    carried: str | None = None


class Declaration(Struct, frozen=True):
    """What a launch says of itself, with its first command."""

    node: NodeRules
    plan: PlanRules
    #: The ``retries`` that Airflow was given.
    native_retries: int
    #: ``None`` if the arguments could not be rendered.
    input_hash: str | None
    #: XCom is Airflow's own table, so the ledger can write the checkpoint there and save the worker a call.
    plain_xcom: bool = False


class Request(Struct, frozen=True, omit_defaults=True):
    """A command. ``launch`` and ``sequence`` are its id, so that a repeated HTTP call applies once."""

    launch: Annotated[str, Meta(pattern="^[0-9a-z]{1,32}$")]
    sequence: Annotated[int, Meta(gt=0, lt=10**9)]
    command: Command
    declaration: Declaration | None = None
    batches: tuple[Batch, ...] = ()
    wants_reply: bool = True


class Go(_Message):
    now: datetime
    started_at: datetime
    #: Until the moment that a dependency's rate allows.
    wait: timedelta = timedelta(0)
    #: Where to go on: at the top, where Airflow says, or in the saved continuation.
    entry: Literal["start", "resumed", "saved"] = "start"
    time_left: timedelta | None = None
    #: The trigger that the task waited for has fired.
    fired: bool = False
    has_journal: bool = False
    is_test: bool = False
    #: The ledger may have letters to send when the body ends.
    expects_mail: bool = False
    #: Nothing waits to hear of this body's success, so Airflow's record of it is enough.
    may_end_quietly: bool = False


class Check(_Message):
    """Look at something that only a worker can see, and enter again with the result."""

    ready: bool = False
    credentials: tuple[Credential, ...] = ()


class Park(_Message):
    mode: Literal["sleep", "defer", "reschedule", "await_input"]
    wait: timedelta
    #: This task leads its cause, and holds the trigger for all.
    watch: Literal["probe", "trigger", "credential"] | None = None
    dependency: str | None = None
    credentials: tuple[Credential, ...] = ()
    credential_hash: str | None = None


class RetryLater(_Message):
    #: ``None`` leaves the delay to Airflow.
    delay: timedelta | None


class Fail(_Message):
    pass


class Answer(_Message):
    status: Literal["waiting", "given", "timed_out"]
    payload: Any = None


class Granted(_Message):
    #: ``None`` if the budget is spent.
    delay: timedelta | None


class Noted(_Message):
    pass


class Skip(_Message):
    pass


class Turn(_Message):
    """What to do about an effect."""

    #: ``format1`` asks for the command again, with the hash that an old receipt needs.
    move: Move | Literal["format1"]
    effect: str = ""
    idempotency_key: str = ""
    #: An earlier intent has no receipt, so a refusal now would not show that nothing happened.
    was_in_doubt: bool = False
    result: str | None = None
    writes: str | None = None
    #: Why a confirmed effect has no result, or why it must wait.
    problem: str | None = None


class Undo(_Message):
    move: Literal["undo", "undo_in_doubt", "wait", "doubt", "plan_succeeded"]
    effect: str = ""
    name: str = ""
    origin: str = ""
    idempotency_key: str = ""
    arguments: str | None = None
    result: str | None = None
    text: str = ""


class NodeEnding(Struct, frozen=True):
    #: Airflow's.
    state: str | None
    note: str | None
    checkpoint: dict[str, Any] | None


class Endings(_Message):
    by_index: list[NodeEnding]
    generation: int


Order = Go | Check | Park | RetryLater | Fail | Answer | Granted | Noted | Skip | Turn | Undo | Endings


class Letter(Struct, frozen=True):
    """A message for the worker to send, as only a worker has the author's notifiers."""

    id: int
    event: dict[str, Any]
    chain: Chain
    #: The levels whose notifiers get it, from 0, and those notifiers that have it already.
    levels: tuple[int, ...]
    reached: tuple[int, ...]
    timeout: timedelta
    #: It is the block's own escalation, or else the nearest one, given this dependency.
    own: bool = False
    dependency: str | None = None


class Reply(_Message):
    """The tag is the envelope: a plain state store, which echoes what it was sent, never has it."""

    order: Order
    attempt: int
    retries_left: int
    checkpoint: dict[str, Any] | None = None
    #: The limit of the plan that is spent, and a sentence that says so.
    exhausted: tuple[str, str] | None = None
    #: What is left of each limit.
    left: dict[str, Decimal] = {}
    mail: tuple[Letter, ...] = ()
    #: For the task's log.
    lines: tuple[str, ...] = ()


class Refusal(Exception):
    """The ledger will not do what was asked. The text says why."""


class NotFound(Refusal):
    """What was named does not exist."""


class Forbidden(Refusal):
    """This person may not do it."""
