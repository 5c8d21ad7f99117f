"""What importing the package adds to a process that has ``airflow.sdk`` and its runner, as a task's does."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from statistics import median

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
    "import airflow_blocked": "import sys; del sys.modules['airflow_blocked']; import airflow_blocked",
    "Plan, Retry and @task.blockable": "from airflow_blocked import Plan, Retry; task.blockable",
    "every public name": "from airflow_blocked import *",
}


def run() -> dict[str, object]:
    figures: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "AIRFLOW_HOME": home}
        for label, statement in STATEMENTS.items():
            command = [sys.executable, "-c", PROGRAM.format(statement=statement)]
            outputs = [subprocess.check_output(command, env=env, text=True) for _ in range(5)]
            times, sizes = zip(*(json.loads(output.splitlines()[-1])[0] for output in outputs), strict=True)
            figures[f"{label}: ms"], figures[f"{label}: MB"] = median(times), median(sizes)
    return figures
