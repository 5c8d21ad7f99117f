"""A process to each benchmark, because Airflow reads its settings once, when it is imported."""

from __future__ import annotations

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from benchmarks.results import Row


def _measure(name: str) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="blocked-bench-") as home:
        os.environ["AIRFLOW_HOME"] = home
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Airflow logs there.
        return import_module(f"benchmarks.{name}").run()


def run(name: str) -> list[Row]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure, name).result()
