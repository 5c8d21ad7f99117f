"""Steps and effects, beside one write to Airflow's task state store from the same task."""

from __future__ import annotations

from statistics import median

from benchmarks.rig import airflow_with


def run() -> dict[str, object]:
    with airflow_with("checkpoints.py") as (airflow, _):
        costs = airflow.trigger("costs")
        assert costs.wait() == "success"
        rounds = costs.xcom("costs")
        growth = airflow.trigger("growth")
        assert growth.wait() == "success"
        rows = [growth.xcom("loop", map_index=index) for index in range(8)]

    figures: dict[str, object] = {
        "one write to the task state store: ms": median(write for write, _, _ in rounds) * 1e3,
        "steps for the cost of one write": median(write / step for write, step, _ in rounds),
        "writes for the cost of one effect": median(effect / write for write, _, effect in rounds),
    }
    for measure in ("time", "memory"):
        for column, mode in ((2, "live"), (3, "replayed")):
            small, large = (median(r[column] for r in rows if r[:2] == [n, measure]) for n in (1_000, 10_000))
            figures[f"10,000 / 1,000 steps, {mode}: {measure}"] = large / small
    return figures
