"""200 tasks against a service that allows 20 calls in each 10 seconds, beside retries with a pool."""

from __future__ import annotations

import math
import threading
from collections import Counter

from benchmarks.results import Row
from benchmarks.rig import airflow_with
from harness.client import Client
from harness.service import Answer, Call, Service, throttled

WINDOW, ALLOWED = 10, 20
POOL_SLOTS = 4


def _measure(airflow: Client, service: Service, dag_id: str) -> tuple[float, float]:
    """The 429s, and the time from the first call to the last success."""
    calls: list[Call] = []
    used: Counter[float] = Counter()
    lock = threading.Lock()

    def answer(call: Call) -> Answer | int:
        with lock:
            calls.append(call)
            window, spent = divmod(call.at - calls[0].at, WINDOW)
            used[window] += 1
            return 200 if used[window] <= ALLOWED else throttled(math.ceil(WINDOW - spent))

    service.script("/work", answer)
    run = airflow.trigger(dag_id)
    assert run.wait(1800) == "success"
    ended = max(task.end_date.timestamp() for task in run.tasks().values())
    return sum(call.status == 429 for call in calls), ended - calls[0].at


def run() -> list[Row]:
    with airflow_with("rate_limit.py", "rate_limit_stock.py") as (airflow, service):
        airflow.rest("POST", "/pools", {"name": "service", "slots": POOL_SLOTS})
        stock, *ours = (_measure(airflow, service, dag_id) for dag_id in ("pooled", "declared", "undeclared"))
    rows, beside = [], "retries with a pool"
    for way, (refused, seconds) in zip(("with `rate`", "with no `rate`"), ours, strict=True):
        rows.append(Row(f"200 tasks {way}: 429s", beside, [refused], [stock[0]], "", 0.1))
        rows.append(Row(f"200 tasks {way}: time", beside, [seconds], [stock[1]], "s", 1))
    return rows
