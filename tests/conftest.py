"""
One Airflow serves all of `tests/live`. The first process of a test session owns it, and starts it
when a test asks, so that pytest-xdist's workers share it and a run of the unit tests needs none.
"""

import os
import shutil
import tempfile
import threading
import traceback
from pathlib import Path

import pytest
from hypothesis import settings

from harness import postgres, users
from harness.service import Service
from harness.stack import Stack, environment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=["too_slow"]
)
settings.load_profile("seeded")

TESTS = Path(__file__).parent


class SharedAirflow(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.home = Path(tempfile.mkdtemp(prefix="blocked-tests-"))
        on_postgres = (
            os.environ.get("TEST_DATABASE", "postgres" if postgres.programs() else "sqlite") == "postgres"
        )
        self.database = postgres.Postgres() if on_postgres else None
        env = environment(self.home, TESTS / "live" / "dags", database=self.database and self.database.url)
        self.stack = Stack(
            {
                **env,
                **users.SETTINGS,
                # Under a path, so that every test shows that nothing assumes the host's root.
                "AIRFLOW__API__BASE_URL": f"{env['AIRFLOW__API__BASE_URL']}/team/airflow/",
                "AIRFLOW__CORE__PARALLELISM": "16",
                "PYTHONPATH": f"{TESTS.parent}:{TESTS / 'dag_helpers'}",
            }
        )
        self.finished = threading.Event()

    def run(self):
        while not (self.home / "wanted").exists():
            if self.finished.wait(0.1):
                return
        try:
            if self.database:
                self.database.start()
            self.stack.migrate()
            self.stack.start()
            problem = ""
        except Exception:
            problem = traceback.format_exc()
        (self.home / "starting").write_text(problem)
        (self.home / "starting").rename(self.home / "started")

    def close(self, keep_logs):
        self.finished.set()
        self.join()
        self.stack.stop(kill=True)
        if self.database:
            self.database.stop()
        if keep_logs:
            print(f"\nAirflow's logs are in {self.home}")
        else:
            shutil.rmtree(self.home, ignore_errors=True)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.shared_airflow = SharedAirflow()
        os.environ.update(config.shared_airflow.stack.env)
        config.shared_airflow.start()


def pytest_sessionfinish(session):
    if hasattr(session.config, "shared_airflow"):
        session.config.shared_airflow.close(keep_logs=bool(session.testsfailed))


@pytest.fixture
def service():
    fake = Service()
    yield fake
    fake.close()
