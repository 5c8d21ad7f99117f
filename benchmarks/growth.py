"""Whether a cost grows faster than the job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from benchmarks.results import Row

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
    return Row(work.format(f"{large:,}"), f"of {small:,}", ours, theirs, unit, IN_STEP)
