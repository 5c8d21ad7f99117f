"""An Airflow of their own for the tests that stop its parts. Its worker is Celery's, so it can be stopped."""

import os
import shutil
from pathlib import Path

import pytest

from harness import postgres
from harness.client import Client
from harness.service import Service
from harness.stack import Part, Stack, environment


@pytest.fixture(scope="session")
def fallback():
    fake = Service()
    yield fake
    fake.close()


@pytest.fixture(scope="session")
def airflow(tmp_path_factory, fallback):
    home = tmp_path_factory.mktemp("platform")
    shutil.copytree(Path(__file__).parent / "dags", home / "dags")
    database = (
        postgres.Postgres() if "postgres" in os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] else None
    )
    queue = database.url if database else f"sqlite:///{home / 'celery.db'}"
    settings = {
        "CORE__EXECUTOR": "CeleryExecutor",
        "CELERY__BROKER_URL": f"sqla+{queue}",
        "CELERY__RESULT_BACKEND": f"db+{queue}",
        "CELERY__WORKER_CONCURRENCY": "3",
        "CELERY__SYNC_PARALLELISM": "1",
        "CELERY__OPERATION_TIMEOUT": "60",
        "DAG_PROCESSOR__REFRESH_INTERVAL": "5",
        "BLOCKED__STALL_AFTER": "5s",
        "BLOCKED__FALLBACK_AFTER": "20s",
        "BLOCKED__FALLBACK_NOTIFIER": "outside.fallback",
    }
    stack = Stack(
        {
            **environment(home, home / "dags", database=database and database.url),
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "PYTHONPATH": os.environ["PYTHONPATH"],
            "FALLBACK_URL": fallback.url,
        }
    )
    worker = ["airflow", "celery", "worker", "--skip-serve-logs", "--without-mingle", "--without-gossip"]
    stack.parts["worker"] = Part(worker, stack.env)
    stack.servers = [database] if database else []
    with stack.running():
        yield Client(stack)


@pytest.fixture
def start(airflow, service):
    runs = []

    def trigger(dag_id):
        runs.append(airflow.trigger(dag_id, url=service.url))
        return runs[-1]

    yield trigger
    for run in runs:
        if run.state not in ("success", "failed"):
            airflow.rest("PATCH", run.path, {"state": "failed"})
