"""A Dag file with a plan and without, through the function that Airflow's Dag processor forks to run."""

from __future__ import annotations

import gc
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import structlog
from airflow.dag_processing.processor import DagFileParseRequest, _parse_file, _pre_import_airflow_modules

from benchmarks.growth import growth
from benchmarks.results import Row
from benchmarks.rig import DAGS

SMALL, LARGE = 100, 1_000
ROUNDS = 9
ENDINGS = {
    "stock": "dag = build({tasks})\n",
    "plan": "from airflow_blocked import Plan\ndag = Plan(retry_budget=10).apply(build({tasks}))\n",
}
log = structlog.get_logger()


def _parse(path: Path, tasks: int) -> float:
    start = time.process_time()
    result = _parse_file(
        DagFileParseRequest(file=str(path), bundle_path=path.parent, bundle_name="bench"), log
    )
    milliseconds = 1e3 * (time.process_time() - start)
    assert len(result.serialized_dags[0].data["dag"]["tasks"]) == tasks, result.import_errors
    return milliseconds


def _in_a_fork(path: Path, tasks: int) -> float:
    """So that each parse pays for its own imports, as it does in Airflow."""
    _pre_import_airflow_modules(os.fspath(path), log)
    gc.freeze()
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(_parse, path, tasks).result()


def run() -> list[Row]:
    times: dict[tuple[str, int], list[float]] = {(kind, n): [] for n in (SMALL, LARGE) for kind in ENDINGS}
    with tempfile.TemporaryDirectory() as folder:
        for _round in range(ROUNDS):
            for (kind, tasks), samples in times.items():
                path = Path(folder) / f"{kind}_{tasks}.py"
                path.write_text((DAGS / "wide.py").read_text() + ENDINGS[kind].format(tasks=tasks))
                samples.append(_in_a_fork(path, tasks))
    return [
        Row(
            f"Parsing {LARGE:,} tasks with a Plan",
            "no Plan",
            times["plan", LARGE],
            times["stock", LARGE],
            "ms",
            1.2,
        ),
        Row(
            f"Parsing {SMALL} tasks with a Plan", "no Plan", times["plan", SMALL], times["stock", SMALL], "ms"
        ),
        growth("Parsing one task of {}", {n: times["plan", n] for n in (SMALL, LARGE)}, "ms"),
    ]
