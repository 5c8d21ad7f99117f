"""
One Airflow serves all of `tests/live`. The first process of a test session owns it, and starts it
when a test asks, so that pytest-xdist's workers share it and a run of the unit tests needs none.
"""

import os
import shutil
import tempfile
import threading
import traceback
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from harness import fab, postgres
from harness.client import Client
from harness.compose import ComposeStack
from harness.platforms import PLATFORMS
from harness.service import Service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=["too_slow"]
)
settings.load_profile("seeded")

TESTS = Path(__file__).parent


class SharedAirflow(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.home = Path(tempfile.mkdtemp(prefix="blocked-tests-"))
        name = os.environ.get("TEST_PLATFORM", "postgres" if postgres.programs() else "sqlite")
        settings = {
            "AIRFLOW__CORE__PARALLELISM": "16",
            # On a busy machine its heartbeat is late, and tasks would park as if there were none.
            "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "300",
            "PYTHONPATH": f"{TESTS.parent}:{TESTS / 'dag_helpers'}",
        }
        self.stack = PLATFORMS[name].stack(self.home, TESTS / "live" / "dags", settings)
        self.cleanup = ExitStack()
        self.finished = threading.Event()

    def run(self):
        while not (self.home / "wanted").exists():
            if self.finished.wait(0.1):
                return
        try:
            self.cleanup.enter_context(self.stack.running())
            if isinstance(self.stack, ComposeStack):
                fab.add_users(Client(self.stack))
            problem = ""
        except Exception:
            problem = traceback.format_exc()
        (self.home / "starting").write_text(problem)
        (self.home / "starting").rename(self.home / "started")

    def close(self, keep_logs):
        self.finished.set()
        self.join()
        self.cleanup.close()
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
