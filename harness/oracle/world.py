"""The fake outside world. Each value and error that it hands out is tagged with the call that got it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable
from email.message import Message
from typing import NamedTuple, NoReturn
from urllib.error import HTTPError

from harness.oracle.interruptions import REFUSALS, Interruption, Point
from harness.oracle.program import Program

#: The seconds that the slow side of a race waits for the program to pick the winner.
_LAG = 0.005


class Event(NamedTuple):
    """What one real call got."""

    op: str
    args: tuple[object, ...]
    #: ``value``, ``change``, or the kind of an interruption that raised an error.
    kind: str
    tag: str

    def __str__(self) -> str:
        return f"{call_text(self.op, self.args)} -> {self.kind} {self.tag}"


def call_text(op: str, args: Iterable[object]) -> str:
    return f"{op}({', '.join(map(repr, args))})"


def error_of(kind: str, tag: str) -> OSError:
    if kind == "429":
        headers = Message()
        headers["X-Request-Id"] = tag
        return HTTPError("https://world.invalid/", 429, "Too Many Requests", headers, None)
    return {"refused": ConnectionRefusedError, "error": TimeoutError, "lost": ConnectionResetError}[kind](tag)


class World:
    """It outlasts the launches of one run."""

    def __init__(
        self, program: Program, interruptions: Iterable[Interruption], kill: Callable[[], NoReturn]
    ) -> None:
        self.events: list[Event] = []
        #: Each point that was passed, and whether it is at a change.
        self.points: list[tuple[Point, bool]] = []
        #: Each interruption that happened, with the number of points passed by then.
        self.met: dict[Interruption, int] = {}
        #: Nothing has happened that entitles the task to a person.
        self.is_mild = True
        self._program = program
        self._due = {each.point: each for each in interruptions}
        self._kill = kill
        self._is_dead = False
        self._lock = threading.RLock()
        self._counts: dict[tuple[str, str], int] = {}
        self._receipts: dict[tuple[str, str], str] = {}
        self._races: dict[str, threading.Event] = {}
        self._async_races: dict[str, asyncio.Event] = {}
        self._launch_began = 0

    def launch(self) -> None:
        self._is_dead = False
        self._races, self._async_races = {}, {}
        self._launch_began = len(self.events)

    def _count(self, what: str, op: str) -> int:
        count = self._counts[what, op] = self._counts.get((what, op), 0) + 1
        return count

    def _hand_out(self, op: str, args: tuple[object, ...], kind: str, tag: str = "") -> str:
        tag = tag or f"{op}#{self._count('tag', op)}"
        self.events.append(Event(op, args, kind, tag))
        return tag

    def _pass(self, when: str, op: str, args: tuple[object, ...], *, in_effect: bool = False) -> None:
        if self._is_dead:
            self._kill()  # The other threads of a killed process do nothing more.
        point = Point(when, op, self._count(when, op))
        self.points.append((point, in_effect))
        if interruption := self._due.get(point):
            self.met[interruption] = len(self.points)
            if interruption.kind == "kill":
                self.is_mild &= not in_effect and op not in self._program.beside_effects
                self._is_dead = True
                self._hand_out(op, args, "kill", when)
                self._kill()
            self.is_mild &= interruption.kind in REFUSALS
            self._fail(op, args, interruption.kind)
        if when == "before" and point.nth <= self._program.refusals.get(op, 0):
            self._fail(op, args, REFUSALS[self._program.seed % 2])

    def _fail(self, op: str, args: tuple[object, ...], kind: str) -> NoReturn:
        raise error_of(kind, self._hand_out(op, args, kind))

    def notes(self) -> list[str]:
        """The list in which a launch notes what it saw. The model gives one that checks each entry."""
        return []

    def mark(self, name: str) -> None:
        with self._lock:
            self._pass("at", name, ())

    def read(self, op: str, *args: object) -> str:
        """A value that no other call gets."""
        with self._lock:
            self._pass("before", op, args)
            is_pending = self._count("read", op) <= self._program.pending.get(op, 0)
            tag = f"{'pending-' if is_pending else ''}{op}#{self._count('tag', op)}"
            self._hand_out(op, args, "value", tag)
            self._pass("after", op, args)
            return tag

    def page(self, op: str, offset: int) -> str:
        """A value that stays the same, since a call that changes its input cannot be remembered."""
        with self._lock:
            self._pass("before", op, (offset,))
            tag = self._hand_out(op, (offset,), "value", f"{op}@{offset}")
            self._pass("after", op, (offset,))
            return tag

    def random(self, op: str) -> str:
        with self._lock:
            return self._hand_out(op, (), "value")

    def change(self, op: str, *args: object, key: str | None = None) -> str:
        """Make a change and return its receipt. A repeat of ``key`` only gets the first receipt."""
        with self._lock:
            self._pass("before", op, args, in_effect=True)
            if key is not None and (op, key) in self._receipts:
                receipt = self._hand_out(op, args, "repeat", self._receipts[op, key])
            else:
                receipt = self._hand_out(op, args, "change")
            if key is not None:
                self._receipts[op, key] = receipt
            self._pass("after", op, args, in_effect=True)
            return receipt

    def _made(self, op: str) -> dict[object, str]:
        return {each.args[0]: each.tag for each in self.events if each.op == op and each.kind == "change"}

    def find(self, op: str, ref: str) -> str | None:
        with self._lock:
            self._pass("before", f"find_{op}", (ref,), in_effect=True)
            receipt = self._made(op).get(ref)
            self._hand_out(f"find_{op}", (ref,), "value", receipt or "nothing")
            return receipt

    def unpaid(self, op: str, items: list[str]) -> list[str]:
        with self._lock:
            self._pass("before", f"unpaid_{op}", ())
            made = self._made(op)
            return [item for item in items if item not in made]

    def _has_answered(self, op: str, until: int | None = None) -> bool:
        return any(each.op == op and each.kind == "value" for each in self.events[:until])

    def _is_slow(self, op: str, side: int) -> bool:
        # After an earlier answer every real call is slow, so that it cannot tie with a replayed one.
        return side == 0 or self._has_answered(op, self._launch_began)

    def _waited_in_vain(self) -> None:
        # The two sides may now tie, and then the program's own pick is not repeatable.
        self.is_mild = False

    def lag(self, op: str, side: int) -> None:
        """Hold the slow side of a race until it has lost. A fixed delay would tie on a busy machine."""
        if self._is_slow(op, side) and not self._races.setdefault(op, threading.Event()).wait(_LAG):
            self._waited_in_vain()

    async def alag(self, op: str, side: int) -> None:
        await asyncio.sleep(0)
        if self._is_slow(op, side):
            try:
                await asyncio.wait_for(self._async_races.setdefault(op, asyncio.Event()).wait(), _LAG)
            except asyncio.TimeoutError:
                self._waited_in_vain()

    def decided(self, op: str) -> None:
        self._races.setdefault(op, threading.Event()).set()
        self._async_races.setdefault(op, asyncio.Event()).set()
