"""What a node remembers between its runs: the results of steps, and cursors."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal

import msgspec
from msgspec import Raw

#: What happened; the step that it happened within, or for a cursor the loop, or ""; the step or cursor; its
#: place in the order in which calls began; the value. A stored format.
Entry = tuple[Literal["step", "forget", "save"], str, str, int, Raw]
#: One call of a step: what it is within, its key and its turn.
Call = tuple[str, str, int]
#: Begins the key of a value that is no author's step, and so outlasts a forgotten step around it.
PINNED = "!"

_decoder = msgspec.json.Decoder(list[Entry])


def forgetting(call: Call) -> Entry:
    return "forget", *call, Raw(b"null")


def write(entries: list[Entry]) -> str:
    return msgspec.json.encode(entries).decode()


def read(text: str) -> list[Entry]:
    return _decoder.decode(text)


class Replay:
    """One run's way through the entries. Equal calls get their results in turn, so a poll still polls."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        found: dict[str, dict[str, dict[int, Raw]]] = defaultdict(lambda: defaultdict(dict))
        pinned: dict[int, dict[str, dict[int, Raw]]] = {}
        self._cursors: dict[str, Raw] = {}
        self._saves: dict[str, list[int]] = defaultdict(list)
        self._loops: dict[str, str] = {}
        #: For each loop that goes on from its cursor, the turn at which its last whole round ended.
        self._resumed: dict[str, int] = {}
        self.last_turn = 0
        for kind, within, key, turn, value in entries:
            self.last_turn = max(self.last_turn, turn)
            if kind == "save":
                self._cursors[key], self._loops[key] = value, within
                self._saves[key].append(turn)
            elif kind == "step":
                found[within][key][turn] = value
                if inner := found.pop(key, None):  # The steps within it have done their job.
                    pinned[turn] = {name: each for name, each in inner.items() if name.startswith(PINNED)}
            else:
                found[within][key].pop(turn, None)
                found[key].update(pinned.pop(turn, {}))
        # The next one last.
        self._results = {
            (within, key): sorted(turns.items(), reverse=True)
            for within, steps in found.items()
            for key, turns in steps.items()
        }

    def take(
        self, within: str, key: str, loops: Callable[[], Iterable[str]] = tuple
    ) -> tuple[int, Raw] | None:
        """``loops`` gives those that the call is made in."""
        results = self._results.get((within, key))
        if results and self._resumed:
            ended = max((self._resumed.get(loop, 0) for loop in loops()), default=0)
            while results and results[-1][0] < ended:
                results.pop()
        return results.pop() if results else None

    def is_last(self, within: str, key: str) -> bool:
        return not self._results.get((within, key))

    def cursor(self, key: str) -> Raw | None:
        return self._cursors.get(key)

    def move_cursor(self, key: str, value: Raw) -> None:
        self._cursors[key] = value
        self._saves.pop(key, None)

    def resume_from(self, key: str) -> None:
        """The body skips the rounds before this cursor, so it must skip the equal calls of those rounds."""
        if not (saves := self._saves.pop(key, None)):
            return
        if loop := self._loops[key]:
            self._resumed[loop] = saves[-1]
        # A call that was made in several rounds belongs to the loop, though it is made in another thread.
        for results in self._results.values():
            if results and bisect(saves, results[0][0]) > bisect(saves, results[-1][0]):
                results[:] = [each for each in results if each[0] > saves[-1]]
