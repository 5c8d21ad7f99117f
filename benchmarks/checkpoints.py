"""Effects beside writes to Airflow's task state store from the same task, and how steps scale."""

from __future__ import annotations

from benchmarks.growth import growth
from benchmarks.results import Row
from benchmarks.rig import airflow_with


def run() -> list[Row]:
    with airflow_with("checkpoints.py") as (airflow, _):
        costs = airflow.trigger("costs")
        assert costs.wait() == "success"
        writes, _steps, effects = zip(*costs.xcom("costs"), strict=True)
        loops = airflow.trigger("growth")
        assert loops.wait() == "success"
        figures = [loops.xcom("loop", map_index=index) for index in range(8)]

    by_hand = [2e3 * write for write in writes]
    rows = [Row("An effect", "two state-store writes", [1e3 * each for each in effects], by_hand, "ms", 1.5)]
    for measure, scale, unit in (("time", 1e6, "µs"), ("memory", 1, "B")):
        for column, mode in ((2, "step"), (3, "replayed step")):
            samples = {
                size: [each[column] * scale for each in figures if each[:2] == [size, measure]]
                for size in (1_000, 10_000)
            }
            rows.append(growth(f"One {mode} of {{}}: {measure}", samples, unit))
    return rows
