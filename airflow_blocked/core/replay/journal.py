"""The entries of a node's journal, in format 2. They are only ever appended."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

import msgspec
from msgspec import Raw, Struct, field

FORMAT = 2

#: An ``answer`` is a person's or a signal's. The result of ``wait_until`` is a step's.
Kind = Literal["step", "effect", "answer", "sleep"]
#: ``refused`` is an error that may pass. A ``pending`` call keeps its place, and is made again.
Status = Literal["returned", "raised", "refused", "pending"]
#: What stopped a run: something outside, a refused login, one of our waits, or the author's own code.
StopKind = Literal["obstacle", "login", "ours", "own_wait", "own_error"]
ClashKind = Literal["change", "for_now", "futile"]
Place = tuple[tuple[str, int], ...]


class _Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Outcome(_Entry, tag="o"):
    """How a call ended. A later one for the same call replaces it."""

    id: str
    kind: Kind
    status: Status
    name: str = ""
    value: Raw = field(default_factory=lambda: Raw(b"null"))
    at: float = 0
    #: The digests of its code, and of what tells its input apart only within a launch.
    code: str = ""
    private: str = ""
    #: A checksum of each part of a step's input, by which a message can name the one that differs.
    parts: str = ""
    #: Where in the code it was made.
    statements: tuple[int, ...] = ()
    #: The seconds that it took, and those since the call that ended before it. Only for calls that race.
    took: float = 0
    gap: float = 0
    #: What it has spent, with the calls within it, and whether it spent any of that itself.
    cost: dict[str, Decimal] = {}
    paid: bool = False
    #: Of a question or a signal; for a step, how many of its own attempts have failed; a sleep's seconds.
    number: int = 0
    #: When a sleep, a timeout or the wait before a step's next attempt ends.
    due: float = 0
    #: It is pending because the body cancelled it, after ``took`` seconds.
    was_cancelled: bool = False


class Confirmed(_Entry, tag="c"):
    """A step has been refreshed, and has returned what it did before."""

    id: str
    at: float
    code: str
    private: str


class Intent(_Entry, tag="i"):
    """A call has reached an effect."""

    id: str
    effect: str
    #: The answers, and the results of its round of a loop, that led to it.
    after: tuple[str, ...] = ()


class Saved(_Entry, tag="v"):
    """A cursor's new value. The ledger keeps only the latest, apart from the other entries."""

    key: str
    value: str


class Passed(_Entry, tag="p"):
    """Calls that a later run will not make: once it has restored this cursor, or with none, ever."""

    ids: tuple[str, ...]
    cursor: str | None = None


class Notice(Struct, frozen=True, array_like=True):
    """An effect on a branch that could only end in the body's own ``Blocked``."""

    effect: str
    place: Place
    #: The call before it.
    after: str


class Stop(_Entry, tag="s"):
    """A run has ended early."""

    kind: StopKind
    #: How many runs in a row have stopped like this, and where in the code.
    count: int
    place: Place
    #: The calls that blocked it, and the last that it had finished.
    blocked: tuple[str, ...] = ()
    last: str = ""
    #: A run that comes back to one of these has caught up with this one.
    furthest: tuple[str, ...] = ()
    retry: tuple[str, ...] = ()
    refresh: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    #: The receipts that it had not met either, so that no refreshed step is blamed for them.
    unmet: tuple[str, ...] = ()
    #: The effects that it made to clean up, on its way out.
    cleanups: tuple[str, ...] = ()


class Clash(_Entry, tag="x"):
    """The fresh results of these steps have been put back."""

    ids: tuple[str, ...]
    #: They went against a ``change`` that has been made; or are put back only ``for_now``, as later ones may
    #: not; or were ``futile``, and only made later steps start over.
    why: ClashKind = "change"


class Diverged(_Entry, tag="d"):
    """A run has blocked before a new effect, with these receipts unmet."""

    effects: tuple[str, ...]


class Imported(_Entry, tag="1"):
    """This entry of a format 1 journal has been used."""

    turn: int


class Mark(_Entry, tag="m"):
    """The steps are ``dropped``, the task is ``cleared``, or a person has ``accepted`` its new path."""

    event: Literal["dropped", "cleared", "accepted"]


Entry = Outcome | Confirmed | Intent | Saved | Passed | Stop | Clash | Diverged | Imported | Mark

_decoder = msgspec.json.Decoder(list[Entry])


def write(entries: list[Entry]) -> str:
    return msgspec.json.encode(entries).decode()


def read(text: str) -> list[Entry]:
    return _decoder.decode(text)
