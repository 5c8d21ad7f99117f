"""The waits and doubts that keep a run from succeeding, whatever has caught their exceptions."""

from __future__ import annotations

from typing import NamedTuple

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.replay.calls import Call

#: Of several waits, the task parks on the first of these. One that only needs time ends by itself meanwhile.
_PRECEDENCE = ("effect", "divergence", "limit", "question", "signal", None)


class Doubt(NamedTuple):
    call: Call
    error: BaseException
    wait: Waiting
    #: The effect is idempotent or can be reconciled, so its next call settles it with no person.
    has_way_out: bool


class Holds:
    def __init__(self) -> None:
        self._waits: list[tuple[tuple[object, ...], Waiting]] = []
        #: The calls that have been kept waiting.
        self.calls: list[Call] = []
        self.doubts: dict[str, Doubt] = {}

    def __bool__(self) -> bool:
        return bool(self._waits or self.doubts)

    def add(self, wait: Waiting, call: Call, rank: int = 0) -> None:
        self.calls.append(call)
        is_known = wait is self.open_question() or wait is self.first_wait()
        if not is_known and all(wait is not each.wait for each in self.doubts.values()):
            due = wait.until.timestamp() if wait.by_design and wait.until else 0  # type: ignore[union-attr]
            self._waits.append(((_PRECEDENCE.index(wait.on and wait.on[0]), rank, due), wait))

    def first_wait(self) -> Waiting | None:
        return min(self._waits, key=lambda each: each[0])[1] if self._waits else None

    def open_question(self) -> Waiting | None:
        return next((wait for _, wait in self._waits if wait.on and wait.on[0] == "question"), None)

    def against(self, effect: str | None) -> Waiting | None:
        """What a new effect, or a ``save``, raises. To repeat one in doubt is its way out."""
        if effect in self.doubts:
            return None
        return self.first_wait() or next((doubt.wait for doubt in self.doubts.values()), None)
