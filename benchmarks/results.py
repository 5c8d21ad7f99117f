"""What a benchmark returns, and the file that keeps the latest of each."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import quantiles

import msgspec

STORE = Path(__file__).parents[1] / "docs" / "benchmarks.json"


@dataclass(frozen=True)
class Row:
    """
    Paired samples of a cost, so lower is better.

    :param theirs: The cost of ``beside`` for each of ``ours``. Empty for a plain figure.
    :param target: The greatest ratio that meets the goal, or the greatest plain figure.
    """

    work: str
    beside: str
    ours: Sequence[float]
    theirs: Sequence[float]
    unit: str
    target: float | None = None

    def __post_init__(self) -> None:
        if not self.ours or len(self.theirs) not in (0, len(self.ours)):
            raise ValueError(f"{self.work}: {len(self.ours)} samples do not pair with {len(self.theirs)}.")

    @property
    def quartiles(self) -> Sequence[float]:
        """Of ours over theirs, pair by pair, or of a plain figure."""
        values = list(map(_ratio, self.ours, self.theirs)) or self.ours
        if len(values) == 1 or math.inf in values:
            return [sorted(values)[len(values) * quarter // 4] for quarter in (1, 2, 3)]
        return quantiles(values, method="inclusive")

    @property
    def loses(self) -> bool:
        return bool(self.theirs) and round(self.quartiles[1], 2) > 1

    @property
    def misses(self) -> bool:
        return self.target is not None and self.quartiles[1] > self.target


def _ratio(ours: float, theirs: float) -> float:
    return ours / theirs if theirs else math.inf if ours else 1.0


def load() -> dict[str, list[Row]]:
    """By the benchmark's name."""
    return msgspec.json.decode(STORE.read_bytes(), type=dict[str, list[Row]])


def store(results: Mapping[str, Sequence[Row]]) -> None:
    def line(row: Row) -> str:
        ours, theirs = ([float(f"{sample:.5g}") for sample in each] for each in (row.ours, row.theirs))
        return f"    {msgspec.json.encode(replace(row, ours=ours, theirs=theirs)).decode()}"

    # A row to a line, so that a diff shows which were measured again.
    parts = (f'  "{name}": [\n' + ",\n".join(map(line, rows)) + "\n  ]" for name, rows in results.items())
    STORE.write_text("{\n" + ",\n".join(parts) + "\n}\n")
