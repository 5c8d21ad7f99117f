"""Mapped tasks through an outage, beside Airflow's exponential backoff and a hand-written deferral."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.results import Row
from benchmarks.rig import DAGS, airflow_with
from harness.client import Client
from harness.service import Service


class Cost(NamedTuple):
    calls: float
    seconds: float
    launches: float


def _measure(airflow: Client, service: Service, dag_id: str, count: int, down_for: float) -> Cost:
    earlier, recovery = len(service.calls()), []

    def answer(call: object) -> int:
        if not recovery:
            recovery.append(time.time() + down_for)
        return 503 if time.time() < recovery[0] else 200

    for path in ("/work", "/health"):
        service.script(path, answer)
    run = airflow.trigger(dag_id, count=count)
    assert run.wait(3600) == "success"
    return Cost(
        calls=sum(call.status == 503 for call in service.calls()[earlier:]),
        seconds=max(task.end_date.timestamp() for task in run.tasks().values()) - recovery[0],
        launches=(run.launches() - 1) / count,
    )


def compare(count: int, outages: Sequence[float], ours: Sequence[str], sooner: float) -> Iterator[Row]:
    with airflow_with("outage.py", "outage_stock.py", PYTHONPATH=str(DAGS)) as (airflow, service):
        costs = {
            dag_id: [_measure(airflow, service, dag_id, count, down_for) for down_for in outages]
            for dag_id in (*ours, "backoff", "deferral")
        }
    for way in ours:
        # A deferral needs a health check, as our probe does.
        for peer in ("backoff", "deferral") if way == "probe" else ("backoff",):
            (calls, seconds, launches), theirs = (zip(*costs[each], strict=True) for each in (way, peer))
            work, is_backoff = f"{count:,} tasks with a {way}", peer == "backoff"
            yield Row(f"{work}: calls while down", peer, calls, next(theirs), "", 1 / 20)
            after = f"{work}: recovery to the last success"
            yield Row(after, peer, seconds, next(theirs), "s", sooner if is_backoff else None)
            yield Row(f"{work}: launches a task", peer, launches, next(theirs), "")


def run() -> list[Row]:
    # Backoff's last success depends on where in its cycle the outage ends.
    return list(compare(100, (60, 90), ("canary", "probe"), sooner=0.5))
