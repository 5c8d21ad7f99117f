"""LangGraph's functional API, which saves each task's result in the background."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import entrypoint, task
from langgraph.types import interrupt

from benchmarks.dags import records

order = task(records.order)


def orders(count: int) -> None:
    for number in range(count):
        order(number).result()
    interrupt("Replay it.")


class Loops:
    def __init__(self, saver: PostgresSaver) -> None:
        self._workflow = entrypoint(checkpointer=saver)(orders)

    def record(self, name: str, count: int | None) -> float:
        start = time.perf_counter()
        # "exit" would save nothing until the end, so that a kill would lose every step.
        result = self._workflow.invoke(count, {"configurable": {"thread_id": name}}, durability="async")
        assert "__interrupt__" in result
        return time.perf_counter() - start

    def replay(self, name: str, count: int) -> float:
        """With no input and no answer, it runs from its top to the interrupt again."""
        return self.record(name, None)


@contextmanager
def on(url: str) -> Iterator[Loops]:
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        yield Loops(saver)
