"""Plans as data: how loading and linting scale, and what each entry point costs."""

from __future__ import annotations

import gc
import json
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import yaml
from airflow.cli.cli_parser import get_parser
from airflow.sdk.definitions._internal.contextmanager import DagContext

from airflow_blocked import load_plan
from benchmarks.dags import tangle
from benchmarks.growth import growth, peak_memory
from benchmarks.results import Row
from benchmarks.rig import airflow_with
from benchmarks.turns import in_turns

SIZES = SMALL, LARGE = 500, 5000
ROUNDS = 5
BY_HAND = """
from airflow.sdk import DAG, task
with DAG("by_hand") as dag:
    @task.blockable
    def count(inputs):
        return len(inputs)
"""


def count(inputs: list[int]) -> int:
    return len(inputs)


TOOLS = [count]


def _plan_file(folder: Path, size: int, suffix: str) -> Path:
    nodes = [
        {"id": f"n{n}", "tool": "count", "args": {"inputs": [f"${{n{p}}}" for p in parents]}}
        for n, parents in enumerate(tangle.parents(size))
    ]
    path, dump = folder / f"plan_{size}{suffix}", json.dumps if suffix == ".json" else yaml.safe_dump
    path.write_text(dump({"nodes": nodes}))
    return path


def _dag_file(folder: Path, size: int) -> Path:
    calls = (
        f"    n{n} = count.override(task_id='n{n}')([{', '.join(f'n{p}' for p in parents)}])\n"
        for n, parents in enumerate(tangle.parents(size))
    )
    (path := folder / f"by_hand_{size}.py").write_text(BY_HAND + "".join(calls))
    return path


def _forget_dags() -> None:
    DagContext.autoregistered_dags.clear()
    gc.collect()


def _cpu_times(works: Mapping[Any, Callable[[], object]]) -> dict[Any, list[float]]:
    return in_turns(works, ROUNDS, time.process_time, _forget_dags)


def _loading(folder: Path) -> list[Row]:
    """The Dag by hand is compiled beforehand, which favours it: Airflow compiles a Dag file at each parse."""
    loads = {size: partial(load_plan, _plan_file(folder, size, ".json"), TOOLS) for size in SIZES}
    source = _dag_file(folder, SMALL)
    by_hand = partial(exec, compile(source.read_text(), source, "exec"), {"__name__": "by_hand"})
    from_yaml = partial(load_plan, _plan_file(folder, SMALL, ".yaml"), TOOLS)
    times = _cpu_times({**loads, "by hand": by_hand, "yaml": from_yaml})
    return [
        Row(f"load_plan, {SMALL} nodes in JSON", "the Dag by hand", times[SMALL], times["by hand"], "ms"),
        Row(f"load_plan, {SMALL} nodes in YAML", "the Dag by hand", times["yaml"], times["by hand"], "ms"),
        growth("load_plan, one node of {}: time", {size: times[size] for size in SIZES}, "ms"),
        growth("load_plan, one node of {}: memory", {n: [peak_memory(loads[n])] for n in SIZES}, "kB"),
    ]


def _lint(path: Path) -> None:
    arguments = get_parser().parse_args(["blocked", "lint", str(path), "--tools", f"{__name__}:TOOLS"])
    with redirect_stdout(StringIO()):
        arguments.func(arguments)


def _linting(folder: Path) -> list[Row]:
    plans = {size: partial(_lint, _plan_file(folder, size, ".yaml")) for size in SIZES}
    dags = {size: partial(_lint, _dag_file(folder, size)) for size in (100, 1_000)}
    return [
        growth("blocked lint, one node of {}", _cpu_times(plans), "ms"),
        growth("blocked lint, one task of {}", _cpu_times(dags), "ms"),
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
                f"run_plan, a {shape} of 50",
                "load_plan",
                seconds(f"{shape}_mapped"),
                seconds(f"{shape}_static"),
                "s",
                1.5,
            )
            for shape in ("fan", "chain")
        ]


def run() -> list[Row]:
    gc.freeze()  # As Airflow's Dag processor does, so that no collection walks Airflow's own objects.
    with tempfile.TemporaryDirectory() as folder:
        rows = _loading(Path(folder)) + _linting(Path(folder))
    return rows + _runs()
