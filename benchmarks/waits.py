"""Whether saves and approvals cost more each, the more of them a task has made."""

from __future__ import annotations

import json
import re
import time
from collections import defaultdict

from benchmarks.growth import growth, ledger_bytes
from benchmarks.results import Row
from benchmarks.rig import airflow_with
from harness.client import Client

SIZES = (40, 400)
LAUNCHES = (10, 100)
ROUNDS = 3


def _loop(airflow: Client, work: str, count: int) -> tuple[float, int]:
    """Its milliseconds, and the bytes that it has added to the ledger."""
    conf, before = {"work": work, "count": count, "blocked_answers": {"*": "approve"}}, ledger_bytes(airflow)
    printed = airflow.stack.airflow("dags", "test", "waits", "--conf", json.dumps(conf), check=False).stdout
    took = re.search(r"took ([\d.]+) seconds", printed)
    assert took, printed[-2000:]
    return 1e3 * float(took[1]), ledger_bytes(airflow) - before


def _one_launch_each(count: int) -> float:
    from airflow.sdk import DAG, task

    from airflow_blocked import approve
    from airflow_blocked.testing import Approve, simulate

    def loop() -> None:
        for number in range(count):
            approve("go", subject=f"Go on with {number}?")

    with DAG("approvals") as dag:
        task.blockable(loop)()
    start = time.perf_counter()
    assert simulate(dag, Approve()).state == "success"
    return 1e3 * (time.perf_counter() - start)


def run() -> list[Row]:
    times, stored = defaultdict(lambda: defaultdict(list)), defaultdict(dict)
    with airflow_with("waits.py") as (airflow, _):
        airflow.stack.stop()  # `dags test` needs only the database.
        for count in SIZES:
            stored["save of a growing list"][count] = [_loop(airflow, "save of a growing list", count)[1]]
            for work in ("save", "approval") * ROUNDS:
                took, size = _loop(airflow, work, count)
                times[work][count].append(took)
                stored[work][count] = [size]
    _one_launch_each(1)  # The first pays for imports.
    launched = {count: [_one_launch_each(count) for _ in range(ROUNDS)] for count in LAUNCHES}
    return [
        *(growth(f"One {work} of {{}}: time", samples, "ms") for work, samples in times.items()),
        *(growth(f"One {work} of {{}}: ledger", samples, "B") for work, samples in stored.items()),
        growth("One approval of {}, with a launch each: time", launched, "ms"),
    ]
