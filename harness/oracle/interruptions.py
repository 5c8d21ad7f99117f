"""Where a run can be interrupted, and by what."""

from __future__ import annotations

from typing import NamedTuple

REFUSALS = ("refused", "429")


class Point(NamedTuple):
    #: ``before`` or ``after`` an outside call, or ``at`` a mark between two statements.
    when: str
    op: str
    #: Which passage of that place, from 1, counted over all launches.
    nth: int


class Interruption(NamedTuple):
    #: ``refused``, ``429``, ``error``, ``lost`` or ``kill``.
    kind: str
    point: Point

    def __str__(self) -> str:
        return ":".join(map(str, (self.kind, *self.point)))

    @classmethod
    def parse(cls, text: str) -> Interruption:
        kind, when, op, nth = text.split(":")
        if kind not in (*REFUSALS, "error", "lost", "kill"):
            raise ValueError(f"{kind!r} is no kind of interruption.")
        return cls(kind, Point(when, op, int(nth)))


def possible_at(point: Point, *, is_change: bool, turn: int) -> list[Interruption]:
    """The two refusals take turns, as using both at each point would add runs and find little."""
    if point.when != "after":
        kinds = [REFUSALS[turn % 2], "error", "kill"]
    else:
        # A program cannot tell a read whose reply is lost from one that failed before it began.
        kinds = ["lost", "kill"] if is_change else ["kill"]
    return [Interruption(kind, point) for kind in kinds]
