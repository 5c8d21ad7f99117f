"""What importing the package adds to a process that has ``airflow.sdk`` and its runner, as a task's does."""

from __future__ import annotations

import json
import subprocess
import sys

from benchmarks.results import Row

PROGRAM = """
import json, time, psutil
from airflow.sdk import DAG, task
import airflow.sdk.execution_time.task_runner
task(lambda: None)
def measure(statement):
    memory, start = psutil.Process().memory_info().rss, time.perf_counter()
    exec(statement)
    return (time.perf_counter() - start) * 1e3, (psutil.Process().memory_info().rss - memory) / 1e6
print(json.dumps([measure({statement!r})]))
"""
STATEMENTS = {
    # Airflow has imported the package's root already, through its entry points.
    "the package's root": "import sys; del sys.modules['airflow_blocked']; import airflow_blocked",
    "Plan, Retry and @task.blockable": "from airflow_blocked import Plan, Retry; task.blockable",
    "every public name": "from airflow_blocked import *",
}


def run() -> list[Row]:
    rows = []
    for label, statement in STATEMENTS.items():
        command = [sys.executable, "-c", PROGRAM.format(statement=statement)]
        outputs = [subprocess.check_output(command, text=True) for _ in range(5)]
        times, sizes = zip(*(json.loads(output.splitlines()[-1])[0] for output in outputs), strict=True)
        rows.append(Row(f"Importing {label}", "", times, (), "ms"))
    return [*rows, Row(f"Importing {label}: memory", "", sizes, (), "MB")]
