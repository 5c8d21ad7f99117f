"""The commands that a worker sends to the ledger, and the replies."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from airflow_blocked.core.rules import Chain, NodeRules, PlanRules
from airflow_blocked.core.verdict import Credential, Verdict

#: Task state store keys that start with this are commands.
KEY_PREFIX = "__airflow_blocked__/"
MAX_COMMAND_BYTES = 16 * 2**20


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
    """The body returned, skipped its task, or began a wait of its own."""

    outcome: Literal["succeeded", "skipped", "deferred", "rescheduled"]


class AwaitSignal(_Message):
    name: str
    timeout: timedelta | None = None


Command = Enter | Report | Done | AwaitSignal


class Declaration(Struct, frozen=True):
    """What a launch says of itself, with its first command."""

    node: NodeRules
    plan: PlanRules
    #: The ``retries`` that Airflow was given.
    native_retries: int
    #: ``None`` if the arguments could not be rendered.
    input_hash: str | None


class Request(Struct, frozen=True, omit_defaults=True):
    """A command. ``launch`` and ``sequence`` are its id, so that a repeated HTTP call applies once."""

    launch: Annotated[str, Meta(pattern="^[0-9a-z]{1,32}$")]
    sequence: Annotated[int, Meta(gt=0, lt=10**9)]
    command: Command
    declaration: Declaration | None = None


class Go(_Message):
    now: datetime
    started_at: datetime
    #: Where to go on: at the top, where Airflow says, or in the saved continuation.
    entry: Literal["start", "resumed", "saved"] = "start"
    time_left: timedelta | None = None
    #: The trigger that the task waited for has fired.
    fired: bool = False


class Check(_Message):
    """Look at something that only a worker can see, and enter again with the result."""

    ready: bool = False
    credentials: tuple[Credential, ...] = ()


class Park(_Message):
    mode: Literal["sleep", "defer", "reschedule"]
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


class Noted(_Message):
    pass


Order = Go | Check | Park | RetryLater | Fail | Answer | Noted


class Reply(_Message):
    """The tag is the envelope: a plain state store, which echoes what it was sent, never has it."""

    order: Order
    attempt: int
    retries_left: int
    checkpoint: dict[str, Any]
    #: For the task's log.
    lines: tuple[str, ...] = ()


class Refusal(Exception):
    """The ledger will not do what was asked. The text says why."""


class NotFound(Refusal):
    """What was named does not exist."""
