"""An effect, beside an intent and a receipt that the same task writes to Airflow's task state store."""

from __future__ import annotations

from statistics import fmean

from benchmarks.growth import growth, ledger_bytes
from benchmarks.results import Row
from benchmarks.rig import airflow_with

SMALL, LARGE = 25, 250
SAMPLES = 25


def _means(times: list[float]) -> list[float]:
    size = len(times) // SAMPLES
    return [fmean(times[start : start + size]) for start in range(0, len(times), size)]


def run() -> list[Row]:
    times, stored = {}, {}
    with airflow_with("effects.py", "records.py") as (airflow, _):
        for count in (SAMPLES, SMALL, LARGE):  # The first warms the server up.
            before = ledger_bytes(airflow)
            dag_run = airflow.trigger("effects", count=count)
            assert dag_run.wait() == "success"
            stored[count] = [ledger_bytes(airflow) - before]
            times[count] = [_means(list(column)) for column in zip(*dag_run.xcom("loop"), strict=True)]
    sizes = (SMALL, LARGE)
    return [
        Row("An effect", "two state-store writes", *times[LARGE], "ms", 1.5),
        growth("One effect of {}: time", {n: [mean * n for mean in times[n][0]] for n in sizes}, "ms"),
        growth("One effect of {}: ledger", {n: stored[n] for n in sizes}, "B"),
    ]
