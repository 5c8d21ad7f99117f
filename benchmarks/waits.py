"""Whether saves and approvals cost more each, the more of them a task has made."""

from __future__ import annotations

import json
import time

from benchmarks.growth import growth, ledger_bytes
from benchmarks.results import Row
from benchmarks.rig import airflow_with
from harness.client import Client

SAVES = (25, 250)
LAUNCHES = (10, 100)
#: Airflow's own API grows slow under `dags test` after some hundreds of requests, so it is not timed.
APPROVALS = (5, 50)
ROUNDS = 3


def _saves(airflow: Client, work: str, count: int) -> tuple[float, int]:
    """Their milliseconds, and the bytes that they have added to the ledger."""
    before = ledger_bytes(airflow)
    dag_run = airflow.trigger("waits", work=work, count=count)
    dag_run.wait()
    return 1e3 * dag_run.xcom("loop", "seconds"), ledger_bytes(airflow) - before


def _approvals(airflow: Client, count: int) -> int:
    before = ledger_bytes(airflow)
    conf = {"work": "approval", "count": count, "blocked_answers": {"*": "approve"}}
    printed = airflow.stack.airflow("dags", "test", "waits", "--conf", json.dumps(conf), check=False).stdout
    assert "before its size is taken" in printed, printed[-2000:]
    return ledger_bytes(airflow) - before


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
    with airflow_with("waits.py") as (airflow, _):
        saves = {count: [_saves(airflow, "save", count) for _ in range(ROUNDS)] for count in SAVES}
        growing = {count: [_saves(airflow, "save of a growing list", count)[1]] for count in SAVES}
        airflow.stack.stop()  # `dags test` needs only the database.
        answers = {count: [_approvals(airflow, count)] for count in APPROVALS}
    _one_launch_each(1)  # The first pays for imports.
    launched = {count: [_one_launch_each(count) for _ in range(ROUNDS)] for count in LAUNCHES}
    return [
        growth("One save of {}: time", {n: [ms for ms, _ in each] for n, each in saves.items()}, "ms"),
        growth("One save of {}: ledger", {count: [each[0][1]] for count, each in saves.items()}, "B"),
        growth("One save of a growing list, of {}: ledger", growing, "B"),
        growth("One approval of {}: time, with its launch", launched, "ms"),
        growth("One approval of {}: ledger", answers, "B"),
    ]
