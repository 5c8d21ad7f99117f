"""Plans as data: how loading scales, and what each entry point costs. ``[scale] [parse] [runs]`` picks."""

from __future__ import annotations

import gc
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from airflow_blocked import load_plan
from benchmarks.rig import airflow_with, report

SMALL, LARGE = 500, 5000
ROUNDS = 5
PARENTS: dict[str, Callable[[int], range]] = {
    "chain": lambda n: range(max(n - 1, 0), n),
    "fan": lambda n: range(min(n, 1)),
    "10 parents": lambda n: range(max(n - 10, 0), n),
}
BY_HAND = """
from airflow.sdk import DAG, task
with DAG("by_hand") as dag:
    @task.blockable
    def count(inputs):
        return len(inputs)
"""


def count(inputs: list[int]) -> int:
    return len(inputs)


def _write(folder: Path, shape: str, size: int, suffix: str) -> Path:
    nodes = [
        {"id": f"n{n}", "tool": "count", "args": {"inputs": [f"${{n{p}}}" for p in PARENTS[shape](n)]}}
        for n in range(size)
    ]
    path, dump = folder / f"plan_{size}{suffix}", json.dumps if suffix == ".json" else yaml.safe_dump
    path.write_text(dump({"nodes": nodes}))
    return path


def _forget_dags() -> None:
    from airflow.sdk.definitions._internal.contextmanager import DagContext

    DagContext.autoregistered_dags.clear()
    gc.collect()


def _time_ratio(first: Callable[[], Any], second: Callable[[], Any]) -> float:
    """Of the least CPU time that each takes, in turns."""
    best = [float("inf")] * 2
    _forget_dags()
    gc.freeze()  # As Airflow's Dag processor does, so that no collection walks Airflow's own objects.
    for _round in range(ROUNDS):
        for index, work in enumerate((first, second)):
            _forget_dags()
            started = time.process_time()
            work()
            best[index] = min(best[index], time.process_time() - started)
    gc.unfreeze()
    return best[0] / best[1]


def _peak_memory(work: Callable[[], Any]) -> int:
    _forget_dags()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scale() -> dict[str, float]:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for shape in PARENTS:
            large, small = (
                partial(load_plan, _write(Path(folder), shape, n, ".json"), [count]) for n in (LARGE, SMALL)
            )
            figures[f"{shape}: time of {LARGE} nodes / {SMALL}"] = _time_ratio(large, small)
            figures[f"{shape}: memory of {LARGE} nodes / {SMALL}"] = _peak_memory(large) / _peak_memory(small)
    return figures


def parse() -> dict[str, float]:
    """The Dag by hand is compiled beforehand, which favours it: Airflow compiles a Dag file at each parse."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for shape, parents in PARENTS.items():
            calls = (
                f"    n{n} = count.override(task_id='n{n}')([{', '.join(f'n{p}' for p in parents(n))}])\n"
                for n in range(SMALL)
            )
            (source := Path(folder) / "by_hand.py").write_text(BY_HAND + "".join(calls))
            by_hand = partial(exec, compile(source.read_text(), source, "exec"), {"__name__": "by_hand"})
            for suffix in (".json", ".yaml"):
                loaded = partial(load_plan, _write(Path(folder), shape, SMALL, suffix), [count])
                figures[f"{shape}: load_plan of {suffix} / by hand"] = _time_ratio(loaded, by_hand)
    return figures


def runs() -> dict[str, float]:
    figures = {}
    with airflow_with("plans.py") as (airflow, _):

        def seconds(dag_id: str) -> float:
            dag_run = airflow.trigger(dag_id)
            assert dag_run.wait(timeout=1800) == "success"
            (row,) = dag_run.select("start_date, end_date", "dag_run")
            return float((row.end_date - row.start_date).total_seconds())

        seconds("fan_static")  # The first run also starts the workers.
        for shape in ("fan", "layers", "chain"):
            figures[f"{shape} of 50: run_plan / load_plan"] = seconds(f"{shape}_mapped") / seconds(
                f"{shape}_static"
            )
    return figures


PARTS = {"scale": scale, "parse": parse, "runs": runs}


def run() -> dict[str, float]:
    return {label: ratio for part in PARTS.values() for label, ratio in part().items()}


if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        report(name, PARTS[name]())
