"""A fresh Airflow on PostgreSQL for one benchmark."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness.client import Client
from harness.postgres import Postgres
from harness.service import Service
from harness.stack import Stack, environment

DAGS = Path(__file__).parent / "dags"


@contextmanager
def airflow_with(*dag_files: str, **settings: str) -> Iterator[tuple[Client, Service]]:
    """The Dags find the fake service at the Connection `service`, and at ``SERVICE_URL``."""
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="blocked-bench-")))
        (home / "dags").mkdir()
        for name in dag_files:
            shutil.copy(DAGS / name, home / "dags")
        service, database = cleanup.enter_context(closing(Service())), Postgres()
        env = environment(home, home / "dags", database=database.url)
        stack = Stack({**env, "SERVICE_URL": service.url, "AIRFLOW_CONN_SERVICE": service.url, **settings})
        stack.servers = [database]
        cleanup.enter_context(stack.running())
        yield Client(stack), service
