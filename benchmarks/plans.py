"""Plans as data: how loading scales, and what each entry point costs."""

from __future__ import annotations

import gc
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from airflow_blocked import load_plan
from benchmarks.growth import growth
from benchmarks.results import Row
from benchmarks.rig import airflow_with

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


def _in_turns(*works: Callable[[], Any]) -> list[list[float]]:
    """The CPU time of each, in milliseconds."""
    times: list[list[float]] = [[] for _ in works]
    _forget_dags()
    gc.freeze()  # As Airflow's Dag processor does, so that no collection walks Airflow's own objects.
    for _round in range(ROUNDS):
        for samples, work in zip(times, works, strict=True):
            _forget_dags()
            started = time.process_time()
            work()
            samples.append(1e3 * (time.process_time() - started))
    gc.unfreeze()
    return times


def _peak_memory(work: Callable[[], Any]) -> int:
    _forget_dags()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _scale(folder: Path, shape: str) -> list[Row]:
    loads = {n: partial(load_plan, _write(folder, shape, n, ".json"), [count]) for n in (SMALL, LARGE)}
    times = dict(zip(loads, _in_turns(*loads.values()), strict=True))
    peaks = {size: [_peak_memory(load) / 1e3] for size, load in loads.items()}
    return [
        growth(f"load_plan, {shape}, one node of {{}}: time", times, "ms"),
        growth(f"load_plan, {shape}, one node of {{}}: memory", peaks, "kB"),
    ]


def _parse(folder: Path, shape: str) -> list[Row]:
    """The Dag by hand is compiled beforehand, which favours it: Airflow compiles a Dag file at each parse."""
    calls = (
        f"    n{n} = count.override(task_id='n{n}')([{', '.join(f'n{p}' for p in PARENTS[shape](n))}])\n"
        for n in range(SMALL)
    )
    (source := folder / "by_hand.py").write_text(BY_HAND + "".join(calls))
    by_hand = partial(exec, compile(source.read_text(), source, "exec"), {"__name__": "by_hand"})
    loads = {
        kind: partial(load_plan, _write(folder, shape, SMALL, kind), [count]) for kind in (".json", ".yaml")
    }
    theirs, *ours = _in_turns(by_hand, *loads.values())
    return [
        Row(f"load_plan, {shape}, {SMALL} nodes in {kind}", "the Dag by hand", times, theirs, "ms")
        for kind, times in zip(loads, ours, strict=True)
    ]


def _runs() -> list[Row]:
    with airflow_with("plans.py") as (airflow, _):

        def seconds(dag_id: str) -> list[float]:
            dag_run = airflow.trigger(dag_id)
            assert dag_run.wait(timeout=1800) == "success"
            (row,) = dag_run.select("start_date, end_date", "dag_run")
            return [(row.end_date - row.start_date).total_seconds()]

        seconds("fan_static")  # The first run also starts the workers.
        return [
            Row(
                f"run_plan, {shape}", "load_plan", seconds(f"{shape}_mapped"), seconds(f"{shape}_static"), "s"
            )
            for shape in ("fan", "layers", "chain")
        ]


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for part in (_scale, _parse) for shape in PARENTS for row in part(Path(folder), shape)]
    return rows + _runs()
