"""Whether a cost grows faster than the job."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable, Mapping, Sequence

import sqlalchemy

from benchmarks.results import Row
from harness.client import Client

#: A cost in step with the job has a ratio of 1. The rest allows for noise, and for a container's spare room.
IN_STEP = 1.25


def growth(work: str, samples: Mapping[int, Sequence[float]], unit: str) -> Row:
    """
    The cost of one item in the largest job, beside that in the smallest.

    :param work: Has ``{}`` for the size.
    :param samples: The costs of whole jobs, by their size.
    """
    small, large = min(samples), max(samples)
    ours, theirs = ([sample / size for sample in samples[size]] for size in (large, small))
    return Row(work.format(f"{large:,}"), f"one of {small:,}", ours, theirs, unit, IN_STEP)


def peak_memory(work: Callable[[], object]) -> float:
    """In kB, of what Python allocates."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e3


def ledger_bytes(airflow: Client) -> int:
    """Of all its values as text, so that neither compression nor an empty page hides growth."""
    tables = [
        name for name in sqlalchemy.inspect(airflow.engine).get_table_names() if name.startswith("blocked_")
    ]
    rows = (row for name in tables for row in airflow.sql(f"select * from {name}"))
    return sum(len(str(value)) for row in rows for value in row if value is not None)
