"""Results as the cells of a table, for the terminal and for the docs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from benchmarks.results import Row

HEADS = ("Benchmark", "Work", "Ours", "Beside", "Theirs", "Ratio (quartiles)", "Target", "Verdict")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def _spread(row: Row, unit: str = "") -> str:
    low, middle, high = map(figure, row.quartiles)
    return f"{middle} {unit}".strip() + (f" ({low} to {high})" if low != high else "")


def _verdict(row: Row) -> str:
    if row.target is not None:
        return "**missed**" if row.misses else "met"
    return "**costs more**" if row.loses else ""


def cells(results: Mapping[str, Sequence[Row]]) -> Iterator[Sequence[str]]:
    for name, rows in results.items():
        for row in rows:
            if row.theirs:
                ours, theirs = (f"{figure(median(s))} {row.unit}".strip() for s in (row.ours, row.theirs))
                measured = (ours, row.beside, theirs, _spread(row))
            else:
                measured = (_spread(row, row.unit), row.beside, "", "")
            target = "" if row.target is None else f"{row.target:g} {'' if row.theirs else row.unit}".strip()
            yield (f"`{name}`" if row is rows[0] else "", row.work, *measured, target, _verdict(row))
