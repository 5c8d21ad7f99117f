"""How long after it is due a message leaves, also after the API server is killed and started again."""

from __future__ import annotations

import json
from datetime import datetime

from benchmarks.results import Row
from benchmarks.rig import airflow_with


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def run() -> list[Row]:
    with airflow_with("messages.py") as (airflow, service):
        dag_run = airflow.trigger("messages")
        dag_run.until(lambda: len(service.calls("/page")) == 2, "the second message")
        dag_run.wait_parked()
        airflow.stack.stop(["api-server"], kill=True)
        airflow.stack.start(["api-server"])
        dag_run.until(lambda: len(service.calls("/page")) == 3, "the third message")
        calls = service.calls("/page")
    first, second, _ = (json.loads(call.body) for call in calls)
    due = [_seconds(first["since"]) + 5, _seconds(first["sla_at"]), _seconds(second["sla_at"])]
    labels = ("just after its task has blocked", "while its task is parked", "after the API server's restart")
    return [
        Row(f"Delay of a message {label}", "", [call.at - at], (), "s")
        for label, call, at in zip(labels, calls, due, strict=True)
    ]
