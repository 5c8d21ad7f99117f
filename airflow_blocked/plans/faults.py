"""What is wrong with a plan, in words that a person or a model can repair it from."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from airflow_blocked.core.text import one_line, plural, storable

Code = Literal[
    "unreadable",
    "too_large",
    "duplicate_key",
    "invalid",
    "duplicate_id",
    "bad_reference",
    "unknown_node",
    "cycle",
    "unknown_tool",
    "unknown_argument",
    "missing_argument",
    "unknown_dependency",
    "unknown_escalation",
    "endless_wait",
    "retries_outlast_timeout",
    "dependency_inversion",
    "unstable_key",
    "import_error",
]

_MAX_IN_TEXT = 100
_MAX_LISTED = 20
#: Names compared in search of near misses, for one plan. It bounds the time that a bad plan takes.
_MAX_COMPARISONS = 50_000


@dataclass(frozen=True)
class Fault:
    code: Code
    #: The node's id, or its place as in ``nodes[2]`` if it has none. ``None`` for the plan as a whole.
    node: str | None
    message: str

    def __str__(self) -> str:
        return one_line(f"node {self.node}: {self.message}" if self.node else self.message)


class PlanError(ValueError):
    """A plan cannot run. ``faults`` has every reason, each with a ``code``, a ``node`` and a ``message``."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(dict.fromkeys(faults))
        super().__init__(self.faults)

    def __str__(self) -> str:
        lines = [f"- {fault}" for fault in self.faults[:_MAX_IN_TEXT]]
        if len(self.faults) > _MAX_IN_TEXT:
            lines.append(f"- and {len(self.faults) - _MAX_IN_TEXT:,} more")
        return "\n".join([f"The plan has {plural(len(self.faults), 'fault')}:", *lines])


def refusal(code: Code, message: str) -> PlanError:
    return PlanError([Fault(code, None, message)])


def quoted(value: object) -> str:
    return storable(repr(value), 80)


class Hints:
    """Says what was probably meant."""

    def __init__(self) -> None:
        self._comparisons = 0

    def __call__(self, name: str, known: Collection[str], kind: str) -> str:
        self._comparisons += len(known)
        if self._comparisons <= _MAX_COMPARISONS:
            by_lower = {each.lower(): each for each in known}
            if close := get_close_matches(name[:100].lower(), by_lower, n=1):
                return f"Did you mean {by_lower[close[0]]!r}?"
        if len(known) > _MAX_LISTED:
            return f"Use one of the {len(known):,} {kind}."
        return f"The {kind} are: {', '.join(known)}." if known else f"There are no {kind}."
