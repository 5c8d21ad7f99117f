"""
The calls of one run, as a tree.

A call's id is its path: the steps, threads and asyncio tasks that it is within, then its key and its place
among equal calls. So ``~pay.2/9f3a.0`` is the first call with the key ``9f3a`` in the third thread that was
started on ``pay``.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from airflow_blocked.core.replay.journal import Kind, Outcome, Status
from airflow_blocked.core.replay.sites import Site

#: Begins the key of a strand.
STRAND = "~"
#: Begins the name of a step that is such a wait.
WAIT_UNTIL = "wait_until "
#: Of a call's key, in hex digits. Among a million calls, two are equal by chance once in 10**17 tasks.
KEY_LENGTH = 24


@dataclass(eq=False, slots=True)
class Strand:
    """Code that runs in order: the body, or one thread, pool job or asyncio task that it has started."""

    parent: Strand | None = None
    site: Site = ()
    born: int = 0
    #: The position in the journal before which it need meet no receipt.
    excused: int = -1
    #: The latest answers by their key, and the results that it has been given since its last effect.
    answers: dict[str, Call] = field(default_factory=dict)
    results: list[Call] = field(default_factory=list)
    last: Call | None = None
    #: It is an asyncio task, and no thread.
    is_task: bool = False

    def lineage(self) -> Iterator[Strand]:
        strand: Strand | None = self
        while strand:
            yield strand
            strand = strand.parent


@dataclass(eq=False, slots=True)
class Scope:
    """What calls are numbered within: the body, a strand or a step."""

    id: str
    strand: Strand
    #: The innermost step or effect that it is within.
    call: Call | None = None
    #: No call has been made in it yet.
    is_new: bool = True


@dataclass(eq=False, slots=True)
class Call:
    id: str
    key: str
    kind: Kind
    name: str
    scope: Scope
    site: Site
    #: The order of events in this run.
    began: int
    ended: int = 0
    #: What an earlier run left in its place.
    recorded: Outcome | None = None
    #: When it began, in seconds on any one clock.
    started: float = 0
    #: The call before it on its strand.
    previous: str = ""
    #: ``None`` while it runs, and if it ended with no outcome.
    status: Status | None = None
    replayed: bool = False
    cost: dict[str, Decimal] | None = None
    paid: bool = False
    #: Of an effect: its name and the digest of its key.
    effect: str = ""
    #: It is made in a ``finally``, on the way out of an error.
    is_cleanup: bool = False

    @property
    def strand(self) -> Strand:
        return self.scope.strand

    def ancestors(self) -> Iterator[Call]:
        call = self.scope.call
        while call:
            yield call
            call = call.scope.call


def scope_of(call_id: str) -> str:
    return call_id.rpartition("/")[0]


def key_of(call_id: str) -> str:
    return call_id.rpartition("/")[2].rpartition(".")[0]


def root_of(call_id: str) -> str:
    return call_id.partition("/")[0]


def is_strand(scope_id: str) -> bool:
    return scope_id.startswith(STRAND, scope_id.rfind("/") + 1)


def level_of(call_id: str) -> str:
    """The step that a call is within, through any strands, or else its root."""
    scope = scope_of(call_id)
    while is_strand(scope):
        scope = scope_of(scope)
    return scope


def path_of(call_id: str) -> Iterator[str]:
    """Its own id, and those of all that it is within."""
    while "/" in call_id:
        yield call_id
        call_id = scope_of(call_id)
