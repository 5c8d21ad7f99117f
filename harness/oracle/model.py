"""
The search for an uninterrupted run that explains a green one.

The program runs with plain functions. Each outside call may take any outcome that the world really gave
to a call with that name and those arguments, and none is taken twice. A run explains the real one if it
returns the same result, makes the same changes, and has an answer of its own for each approval.

The search is exhaustive, and yet short: a program notes what it sees in its result, or puts it into a
change, so a wrong choice is found out at once.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.oracle import plain
from harness.oracle.backend import Ending
from harness.oracle.program import Program
from harness.oracle.world import Event, call_text, error_of

_MOST_TRIES = 50_000
_TAG = re.compile(r"[\w-]+#\d+")
#: Up to this many parallel calls return before the first of them is noted.
_AHEAD = 3


@dataclass(frozen=True)
class Explanation:
    #: Why there is no such run, as the try that got furthest saw it.
    problem: str | None = None
    #: How often the run that was found asks each question.
    questions: Counter[str] = field(default_factory=Counter)
    gave_up: bool = False


class _DeadEnd(BaseException):
    """It is no ``Exception``, so that the program's handlers let it through."""


class _Notes(list[str]):
    """A list that has each entry checked as it is added."""

    def __init__(self, check: Callable[[str], None]) -> None:
        self._check = check

    def append(self, note: str) -> None:
        self._check(note)
        super().append(note)


def _by_call(events: list[Event]) -> dict[tuple[str, tuple[object, ...]], list[Event]]:
    offered: dict[tuple[str, tuple[object, ...]], list[Event]] = {}
    for event in events:
        if event.kind not in ("kill", "repeat"):
            offered.setdefault((event.op, event.args), []).append(event)
    # To the program, an error of `reconcile` is one of its effect.
    for event in events:
        if event.op.startswith("find_") and event.kind not in ("kill", "value"):
            for op, args in list(offered):
                if op == event.op.removeprefix("find_") and args[:1] == event.args:
                    offered[op, args].append(event)
    return offered


class Model:
    """It stands in for the world too."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._library = plain.Library(self)
        names = {"__name__": program.name, "__builtins__": self._library.builtins, "world": self}
        exec(program.code, names)
        self._body: Any = names["body"]

    def explain(self, events: list[Event], ending: Ending) -> Explanation:
        changes = [each for each in events if each.kind == "change"]
        # No program makes one change twice. This also covers notices, which the search leaves out.
        made = [(each.op, each.args) for each in changes]
        if len(set(made)) < len(made):
            return Explanation(f"the change {call_text(*max(made, key=made.count))} was made twice")
        if not isinstance(ending.result, list):
            return Explanation(f"the result is {ending.result!r}, and the program returns a list")
        self._result, self._answers = ending.result, Counter(ending.questions)
        self._changes = [each for each in changes if each.op not in self._program.notices]
        self._offered = _by_call(events)
        self._places: dict[str, int] = {}
        for place, note in enumerate(self._result):
            for tag in _TAG.findall(str(note)):
                self._places.setdefault(tag, place)
        self._path: list[int] = []
        furthest = (-100, "")
        for _ in range(_MOST_TRIES):
            if (problem := self._try()) is None:
                return Explanation(questions=self._asked)
            if self._progress > furthest[0]:
                furthest = (self._progress, problem)
            if not self._next_path():
                return Explanation(furthest[1])
        return Explanation(gave_up=True)

    def _try(self) -> str | None:
        self._left = {call: list(events) for call, events in self._offered.items()}
        self._widths: list[int] = []
        self._asked: Counter[str] = Counter()
        self._taken = self._noted = 0
        #: The furthest place in the real result of an outcome that has been taken.
        self._owed = -1
        try:
            result = self._body()
        except _DeadEnd as end:
            return str(end)
        except (OSError, RuntimeError, plain.Blocked) as error:
            self._taken -= 50  # Any other reason says more.
            return f"an uninterrupted run stops with {error!r}"
        finally:
            self._library.tidy()
        self._taken += 1
        if result != self._result:
            return f"the result has more than the {len(result)} entries of an uninterrupted run"
        extra = [each for each in self._changes if each in self._left[each.op, each.args]]
        return f"no uninterrupted run with this result also makes {extra[0]}" if extra else None

    @property
    def _progress(self) -> int:
        return 100 * self._noted + self._taken

    def _next_path(self) -> bool:
        path = self._path
        while path and path[-1] + 1 == self._widths[len(path) - 1]:
            path.pop()
        if path:
            path[-1] += 1
        return bool(path)

    def choose(self, among: int) -> int:
        if among == 1:
            return 0
        if len(self._widths) == len(self._path):
            self._path.append(0)
        self._widths.append(among)
        return self._path[len(self._widths) - 1]

    def approve(self, subject: str) -> None:
        self._asked[subject] += 1
        if self._asked[subject] > self._answers[subject]:
            raise _DeadEnd(f"{subject!r} got {self._answers[subject]} answers, and more went ahead on them")

    def _rank(self, event: Event) -> int:
        """What the result has next comes first, then what it has nowhere, so that few tries are needed."""
        if (place := self._places.get(event.tag)) is None:
            return _AHEAD
        return ahead if (ahead := place - self._noted) < _AHEAD else _AHEAD + 1

    def read(self, op: str, *args: object, key: str | None = None) -> str:
        if not (left := self._left.get((op, args))):
            raise _DeadEnd(f"an uninterrupted run calls {call_text(op, args)}, and no such real call is left")
        # A page is the same each time, and trying its copies in turn would only multiply the search.
        distinct = list(dict.fromkeys(left))
        if len(distinct) > 1:
            distinct.sort(key=self._rank)
        left.remove(event := distinct[self.choose(len(distinct))])
        self._taken += 1
        self._owed = max(self._owed, self._places.get(event.tag, -1))
        if event.kind not in ("value", "change"):
            # A lost reply leaves its change untaken, so a later repeat of the call must account for it.
            raise error_of(event.kind, event.tag)
        return event.tag

    change = page = random = read

    def _check(self, note: str) -> None:
        at = self._noted
        if self._result[at : at + 1] != [note]:
            real = repr(self._result[at]) if at < len(self._result) else "missing"
            raise _DeadEnd(f"result[{at}] is {real}, where an uninterrupted run has {note!r}")
        self._noted += 1

    def notes(self) -> list[str]:
        return _Notes(self._check)

    def restore(self, key: str, default: object) -> object:
        # The notes that a cursor carries join the result after its loop, which is too late to check them.
        return [default[0], self.notes()] if isinstance(default, list) else default

    def unpaid(self, op: str, items: list[str]) -> list[str]:
        return items

    def mark(self, name: str) -> None:
        # An outcome is noted before the next mark or never, so this one belongs to a later call.
        if self._owed >= self._noted:
            raise _DeadEnd(f"result[{self._owed}] holds an outcome that an earlier call needs as its own")

    def lag(self, *args: object) -> None:
        pass

    decided = lag

    async def alag(self, op: str, side: int) -> None:
        pass
