"""DBOS, which commits each step before the next begins."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from dbos import DBOS, SetWorkflowID

from benchmarks.dags import records

order, review = DBOS.step()(records.order), DBOS.step()(records.review)


@DBOS.workflow()
def orders(count: int, large: bool) -> float:
    start = time.perf_counter()
    for number in range(count):
        review(number, records.DOCUMENT) if large else order(number)
    return time.perf_counter() - start


class Loops:
    def record(self, name: str, count: int, *, large: bool = False) -> float:
        with SetWorkflowID(name):
            return orders(count, large)

    def replay(self, name: str, count: int) -> float:
        # A fork after the last step runs the workflow from its top. Its copying of the steps is not timed.
        return DBOS.fork_workflow(name, count + 1).get_result()


@contextmanager
def on(url: str) -> Iterator[Loops]:
    DBOS(config={"name": "bench", "system_database_url": url, "enable_otlp": False, "log_level": "WARNING"})
    DBOS.launch()
    try:
        yield Loops()
    finally:
        DBOS.destroy()
