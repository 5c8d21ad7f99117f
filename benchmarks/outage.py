"""100 mapped tasks, with their service down for 60 s, beside Airflow's exponential backoff."""

from __future__ import annotations

import time
from statistics import median

from benchmarks.rig import airflow_with
from harness.client import Client
from harness.service import Service

DOWN_FOR = 60


def _measure(airflow: Client, service: Service, dag_id: str) -> dict[str, float]:
    earlier = len(service.calls())

    def recovery() -> float:
        return service.calls()[earlier].at + DOWN_FOR

    for path in ("/work", "/health"):
        service.script(path, lambda call: 503 if time.time() < recovery() else 200)
    run = airflow.trigger(dag_id)
    run.wait(900)
    after = [task.end_date.timestamp() - recovery() for task in run.tasks().values()]
    return {
        "failed": sum(state != "success" for state in run.states().values()),
        "calls while down": sum(call.status == 503 for call in service.calls()[earlier:]),
        "launches a task": run.launches() / len(after),
        "recovery to the median success: s": median(after),
        "recovery to the last success: s": max(after),
    }


def run() -> dict[str, object]:
    with airflow_with("outage.py", "outage_stock.py") as (airflow, service):
        stock, *ours = (_measure(airflow, service, dag_id) for dag_id in ("backoff", "canary", "probe"))
    figures: dict[str, object] = {f"backoff, {label}": value for label, value in stock.items()}
    for name, measured in zip(("canary", "probe"), ours, strict=True):
        for label, value in measured.items():
            figures[f"{name}, {label}"] = (
                f"{value:.3g} ({value / stock[label]:.3f} of backoff's)" if stock[label] else value
            )
    return figures
