"""2,000 tasks blocked on 3 causes, and someone else's Dag with a deferrable sensor."""

from __future__ import annotations

import time

from benchmarks.rig import airflow_with
from harness.client import Client


def _unrelated(airflow: Client) -> float:
    start = time.monotonic()
    assert airflow.trigger("unrelated").wait() == "success"
    return time.monotonic() - start


def run() -> dict[str, object]:
    with airflow_with("crowd.py", "unrelated.py") as (airflow, service):
        _unrelated(airflow)  # Once to warm up.
        idle = _unrelated(airflow)
        for path in ("/work", "/health"):
            service.script(path, 503)
        crowd = airflow.trigger("crowd")
        crowd.until(
            lambda: crowd.select("count(*)", "task_instance", "and state = 'deferred'")[0][0] == 2000,
            "all",
            1800,
        )
        crowded = _unrelated(airflow)
        return {
            "causes": len({block["cause"] for block in crowd.blocks()}),
            "triggers": sum(task.trigger_id is not None for task in crowd.tasks().values()),
            "launches": crowd.launches(),
            "the unrelated Dag, idle: s": idle,
            "the unrelated Dag, crowded / idle": crowded / idle,
        }
