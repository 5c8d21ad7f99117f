"""A healthy no-op task from being queued to its end, with the parse of its Dag file and our import."""

from __future__ import annotations

from statistics import median, quantiles

from benchmarks.rig import airflow_with

KINDS = ("stock", "guarded", "adopted")
ROUNDS = 25


def run() -> dict[str, object]:
    seconds: dict[str, list[float]] = {kind: [] for kind in KINDS}
    with airflow_with(*(f"noop_{kind}.py" for kind in KINDS)) as (airflow, _):
        for _round in range(ROUNDS):
            for kind in KINDS:
                dag_run = airflow.trigger(kind)
                assert dag_run.wait() == "success"
                (row,) = dag_run.select("queued_dttm, end_date", "task_instance")
                seconds[kind].append((row.end_date - row.queued_dttm).total_seconds())
    figures: dict[str, object] = {"stock task: s": median(seconds["stock"])}
    for kind in KINDS[1:]:
        low, middle, high = quantiles(
            ours / stock for ours, stock in zip(seconds[kind], seconds["stock"], strict=True)
        )
        figures[f"{kind} / stock (quartiles)"] = f"{middle:.2f} ({low:.2f} to {high:.2f})"
    return figures
