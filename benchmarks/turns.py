"""Timing several things in turn, so that whatever else the machine does slows all alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")


def in_turns(
    works: Mapping[Key, Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
    before: Callable[[], object] | None = None,
) -> dict[Key, list[float]]:
    """The milliseconds that each takes, after a round to warm up. ``before`` is not timed."""
    times: dict[Key, list[float]] = {key: [] for key in works}
    for _round in range(1 + rounds):
        for key, work in works.items():
            if before:
                before()
            start = clock()
            work()
            times[key].append(1e3 * (clock() - start))
    return {key: samples[1:] for key, samples in times.items()}
