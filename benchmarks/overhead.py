"""Healthy no-op tasks, guarded and not, each with the parse of its Dag file and our import."""

from __future__ import annotations

from benchmarks.results import Row
from benchmarks.rig import airflow_with
from harness.client import Client

KINDS = ("stock", "guarded", "adopted")
ROUNDS = 8


def _measure(airflow: Client, dag_id: str) -> tuple[float, float]:
    """A task's share of its chain's time, and of that the part from being queued to its end."""
    run = airflow.trigger(dag_id)
    assert run.wait() == "success"
    tasks = run.select("queued_dttm, end_date", "task_instance", "order by end_date")
    in_chain = (tasks[-1].end_date - tasks[0].end_date) / (len(tasks) - 1)
    return in_chain.total_seconds(), sum((end - start).total_seconds() for start, end in tasks) / len(tasks)


def run() -> list[Row]:
    with airflow_with(*(f"noop_{kind}.py" for kind in KINDS)) as (airflow, _):
        _, *rounds = ({kind: _measure(airflow, kind) for kind in KINDS} for _ in range(1 + ROUNDS))
    return [
        Row(
            f"A healthy {kind} task, {span}",
            "a stock task",
            *([each[way][column] for each in rounds] for way in (kind, "stock")),
            "s",
            1.1,
        )
        for column, span in enumerate(("in a chain", "from queued to ended"))
        for kind in KINDS[1:]
    ]
