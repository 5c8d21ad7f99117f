"""The two ways to test a Dag: `simulate`, and `airflow dags test`."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from airflow_blocked.testing import Outage, simulate
from benchmarks.growth import growth, ledger_bytes, peak_memory
from benchmarks.results import Row
from benchmarks.rig import DAGS
from benchmarks.turns import in_turns
from harness.dag_tester import DagTester
from harness.stack import Stack, environment

SMALL, LARGE = 20, 200
#: Of `dags test`, which takes far longer for each task.
TESTED = 3, 30
ROUNDS = 3
SOURCE = (DAGS / "sums.py").read_text()
COLD = f"""
import sums
from airflow_blocked.testing import simulate
assert simulate(sums.build({SMALL})).state == "success"
"""


def _simulate(size: int, *script: Outage) -> None:
    from sums import build

    assert simulate(build(size), *script).state == "success"


def _side_by_side(stack: Stack) -> list[Row]:
    (stack.home / "dags" / "under_test.py").write_text(f"{SOURCE}\ndag = build({SMALL})")
    cold = [sys.executable, "-c", COLD]
    works = {
        "dags test": partial(stack.airflow, "dags", "test", "sums"),
        "warm": partial(_simulate, SMALL),
        "cold": partial(subprocess.run, cold, cwd=DAGS, check=True, capture_output=True),
        "outage": partial(_simulate, SMALL, Outage("n0", "23h59m")),
    }
    times = in_turns(works, ROUNDS)
    return [
        Row(f"simulate, {SMALL} tasks", "dags test", times["warm"], times["dags test"], "ms", 0.1),
        Row("simulate, with Python's start", "dags test", times["cold"], times["dags test"], "ms"),
        Row("simulate, with a day-long outage", "", times["outage"], (), "ms"),
    ]


def _dags_test(stack: Stack) -> list[Row]:
    """In a process that has started already, because Airflow's start would hide any growth."""
    small, large = TESTED
    with closing(DagTester(stack.env)) as tester:

        def test(size: int, decorator: str = "task.blockable") -> None:
            assert tester.test(f"{SOURCE}\ndag = build({size}, {decorator})", "sums").exit_code == 0

        sizes: list[int] = []
        works = {
            "stock": partial(test, large, "task"),
            small: partial(test, small),
            large: partial(test, large),
        }
        times = in_turns(works, 1, before=lambda: sizes.append(ledger_bytes(tester.airflow)))
        stored = {small: [sizes[-1] - sizes[-2]], large: [ledger_bytes(tester.airflow) - sizes[-1]]}
    stock = times.pop("stock")
    return [
        Row(f"dags test, {large} guarded tasks", "stock tasks", times[large], stock, "ms"),
        growth("dags test, one task of {}: time", times, "ms"),
        growth("dags test, one task of {}: ledger", stored, "B"),
    ]


def run() -> list[Row]:
    sys.path.append(str(DAGS))
    with tempfile.TemporaryDirectory(prefix="blocked-bench-") as folder:
        home = Path(folder)
        (home / "dags").mkdir()
        shutil.copy(DAGS / "tangle.py", home / "dags")
        stack = Stack(environment(home, home / "dags"))
        stack.migrate()
        rows = _side_by_side(stack)
        works = {size: partial(_simulate, size) for size in (SMALL, LARGE)}
        times, peaks = in_turns(works, 1), {size: [peak_memory(work)] for size, work in works.items()}
        return [
            *rows,
            growth("simulate, one task of {}: time", times, "ms"),
            growth("simulate, one task of {}: memory", peaks, "kB"),
            *_dags_test(stack),
        ]
