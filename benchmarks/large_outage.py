"""The outage benchmark at ten times the size."""

from __future__ import annotations

from benchmarks.outage import compare
from benchmarks.results import Row


def run() -> list[Row]:
    return list(compare(1000, (120,), ("probe",), sooner=1))
