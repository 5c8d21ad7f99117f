"""What a node remembers between its runs: the results of steps, and cursors."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Raw

#: What happened; the step that it happened within, or ""; the step or cursor; the value. A stored format.
Entry = tuple[Literal["step", "forget", "save"], str, str, Raw]

_NOTHING = Raw(b"null")
_decoder = msgspec.json.Decoder(list[Entry])


def forgetting(within: str, key: str) -> Entry:
    return "forget", within, key, _NOTHING


def write(entries: list[Entry]) -> str:
    return msgspec.json.encode(entries).decode()


def read(text: str) -> list[Entry]:
    return _decoder.decode(text)


class Replay:
    """One run's way through the entries. Equal calls get their results in turn, so a poll still polls."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._results: dict[str, dict[str, deque[Raw]]] = defaultdict(lambda: defaultdict(deque))
        self.cursors: dict[str, Raw] = {}
        for kind, within, key, value in entries:
            if kind == "save":
                self.cursors[key] = value
            elif kind == "step":
                self._results[within][key].append(value)
                self._results.pop(key, None)  # The steps within it have done their job.
            elif results := self._results[within][key]:
                results.pop()

    def take(self, within: str, key: str) -> Raw | None:
        results = self._results[within].get(key)
        return results.popleft() if results else None

    def is_last(self, within: str, key: str) -> bool:
        return not self._results[within].get(key)
