"""Counting trials, and showing one."""

from __future__ import annotations

from collections import Counter, defaultdict
from textwrap import indent

from harness.oracle.trials import Trial

_COLUMNS = ("programs", "runs", "success", "needs_person", "failed", "stuck", "safety", "liveness")
_MOST_LINES = 40


def _clipped(lines: list[str]) -> str:
    more = [f"... and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return indent("\n".join([*lines[:_MOST_LINES], *more]), "    ")


def show(trial: Trial, backend: str) -> str:
    program, ending = trial.program, trial.ending
    at = " ".join(map(str, trial.interruptions))
    parts = [
        f"=== {trial.verdict}: seed {program.seed}, {at or 'no interruption'}",
        trial.reason and f"Reason: {trial.reason}.",
        f"Again: python -m harness.oracle --backend {backend} --seed {program.seed} --at {at}".rstrip(),
        indent(program.source, "    "),
        f"First calls that are: {program.weather}" if program.weather else "",
        f"The world saw:\n{_clipped([str(event) for event in trial.world.events])}",
        f"Ending: {ending.state}, with the result {ending.result!r} and answers to {list(ending.questions)}",
        _clipped(ending.detail.splitlines()),
    ]
    return "\n".join(filter(None, parts)) + "\n"


class Tally:
    def __init__(self, keep: int = 3) -> None:
        self.total: Counter[str] = Counter()
        #: The first violations, each of another program.
        self.examples: list[Trial] = []
        self._keep = keep
        self._features: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, trials: list[Trial]) -> None:
        """Count all the trials of one program."""
        counts = Counter(each for trial in trials for each in ("runs", trial.ending.state, trial.verdict))
        violations = [trial for trial in trials if trial.is_violation]
        counts.update(programs=1, broken=int(bool(violations)))
        for counter in (self.total, *(self._features[name] for name in trials[0].program.features)):
            counter.update(counts)
        if violations and len(self.examples) < self._keep:
            self.examples.append(violations[0])

    def __str__(self) -> str:
        rows = [("feature", _COLUMNS)] + [
            (name, tuple(str(counts[column]) for column in _COLUMNS))
            for name, counts in (*sorted(self._features.items()), ("all", self.total))
        ]
        width = max(len(name) for name, _ in rows)
        lines = [
            name.ljust(width)
            + "".join(cell.rjust(max(len(title), 7) + 2) for cell, title in zip(cells, _COLUMNS, strict=True))
            for name, cells in rows
        ]
        lines.append("A run counts under each feature of its program.")
        lines.append(f"Programs with a violation: {self.total['broken']}.")
        lines.append(f"Runs that the search left undecided: {self.total['undecided']}.")
        return "\n".join(lines)
