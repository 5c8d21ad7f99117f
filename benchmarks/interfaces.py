"""One blocked run of 100 tasks and one of 1,000, through the command line, the REST API and the page."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial

from benchmarks.dags.tangle import ROOTS
from benchmarks.growth import growth
from benchmarks.results import Row
from benchmarks.rig import airflow_with
from benchmarks.turns import in_turns
from harness.dag_tester import DagTester

SIZES = (100, 1_000)
ROUNDS = 5


def run() -> list[Row]:
    with airflow_with("stuck.py", "tangle.py") as (airflow, _):
        runs = {size: airflow.trigger(f"stuck_{size}") for size in SIZES}
        for dag_run in runs.values():
            dag_run.wait_parked(ROOTS)
        usual = runs[SIZES[0]]
        commands = {
            "ours": partial(airflow.stack.airflow, "blocked", "show", *usual.ids),
            "theirs": partial(airflow.stack.airflow, "tasks", "states-for-dag-run", *usual.ids),
        }
        whole = in_turns(commands, 3)
        rows = [Row("blocked show, 100 tasks", "tasks states-for-dag-run", *whole.values(), "ms")]

        # In a process that has started already, because Airflow's start would hide any growth.
        with closing(DagTester(airflow.stack.env)) as tester:

            def cli(*arguments: str) -> None:
                assert "missing_input" in tester.airflow.cli(*arguments)

            def get(path: str) -> None:
                airflow.http.get(path).raise_for_status()

            looks: dict[str, Callable[[str, str], None]] = {
                "blocked list": lambda dag, run: cli("list", "-d", dag, "-r", run),
                "blocked show": lambda dag, run: cli("show", dag, run),
                "REST, a run": lambda dag, run: get(f"/blocked/api/dags/{dag}/runs/{run}"),
                "The page of a run": lambda dag, run: get(f"/blocked/run?dag_id={dag}&run_id={run}"),
            }
            for name, look in looks.items():
                times = in_turns({size: partial(look, *each.ids) for size, each in runs.items()}, ROUNDS)
                rows.append(growth(f"{name}, one task of {{}}", times, "ms"))
    return rows
