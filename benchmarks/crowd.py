"""Someone else's Dag, with a deferrable sensor, while 5,000 tasks are blocked on 5 causes."""

from __future__ import annotations

import time

from benchmarks.results import Row
from benchmarks.rig import airflow_with
from harness.client import Client

BLOCKED, ROUNDS = 5000, 4


def _unrelated(airflow: Client) -> float:
    start = time.monotonic()
    assert airflow.trigger("unrelated").wait() == "success"
    return time.monotonic() - start


def run() -> list[Row]:
    with airflow_with("crowd.py", "unrelated.py") as (airflow, service):
        _, *idle = (_unrelated(airflow) for _ in range(1 + ROUNDS))
        for path in ("/work", "/health"):
            service.script(path, 503)
        crowd = airflow.trigger("crowd")
        parked = ("count(*)", "task_instance", "and state = 'deferred'")
        crowd.until(lambda: crowd.select(*parked)[0][0] == BLOCKED, "all to block", 1800)
        crowded = [_unrelated(airflow) for _ in range(ROUNDS)]
        triggers = sum(task.trigger_id is not None for task in crowd.tasks().values())
        return [
            Row(
                f"An unrelated Dag, with {BLOCKED:,} tasks blocked",
                "an idle Airflow",
                crowded,
                idle,
                "s",
                1.5,
            ),
            Row("Triggerer slots that those hold", "", [triggers], [], ""),
            Row("Launches that it took to block them", "", [crowd.launches()], [], ""),
        ]
