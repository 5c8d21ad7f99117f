"""A chain of 20 tasks in a simulation, against `airflow dags test`; and a day-long outage."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.results import Row
from benchmarks.rig import DAGS
from harness.stack import Stack, environment

PROGRAM = """
import json, runpy, sys, time
from airflow_blocked.testing import Outage, simulate
dag = runpy.run_path(sys.argv[1])["dag"]
def seconds(*script):
    start = time.perf_counter()
    assert simulate(dag, *script).results["add_one__19"] == 20
    return time.perf_counter() - start
print(json.dumps([seconds(), seconds(), seconds(), seconds(), seconds(Outage("add_one", "23h59m"))]))
"""


def _timed(command: list[str], env: dict[str, str]) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.check_output(command, env=env, text=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, output


def run() -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="blocked-bench-") as folder:
        home = Path(folder)
        (home / "dags").mkdir()
        source = shutil.copy(DAGS / "twenty.py", home / "dags")
        stack = Stack(environment(home, home / "dags"))
        stack.migrate()
        command = [sys.executable, "-m", "airflow", "dags", "test", "twenty"]
        dags_test = [_timed(command, stack.env)[0] for _ in range(3)]
        process, output = _timed([sys.executable, "-c", PROGRAM, str(source)], stack.env)
    _first, *later, outage = json.loads(output.splitlines()[-1])
    cold = process - sum(later) - outage
    return [
        Row("simulate, 20 tasks", "dags test", later, dags_test, "s", 0.1),
        Row("simulate, 20 tasks, with Python's start", "dags test", [cold], dags_test[:1], "s"),
        Row("simulate, 20 tasks and a day-long outage", "", [outage], (), "s"),
    ]
