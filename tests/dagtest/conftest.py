import os
from contextlib import closing
from pathlib import Path

import pytest

from harness.dag_tester import DagTester
from harness.stack import environment
from harness.template import copy_migrated

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def new_env(tmp_path_factory):
    """The environment of a new home, with a migrated database."""

    def make():
        home = tmp_path_factory.mktemp("home")
        copy_migrated(Path(os.environ["AIRFLOW_HOME"]), home)
        path = os.pathsep.join([os.environ["PYTHONPATH"], str(HERE / "helpers")])
        return {**environment(home, home / "dags"), "PYTHONPATH": path}

    return make


@pytest.fixture(scope="session")
def tester(new_env):
    with closing(DagTester(new_env())) as tester:
        yield tester


@pytest.fixture
def dags_test(tester, service):
    """Run a Dag of dags/<file>.py against this test's service. Keywords are `[blocked]` settings."""

    def run(name, *arguments, **settings):
        file, dag_id = name.split(".")
        env = {f"AIRFLOW__BLOCKED__{key.upper()}": str(value) for key, value in settings.items()}
        source = (HERE / "dags" / f"{file}.py").read_text()
        tested = tester.test(source, dag_id, *arguments, env=env, url=service.url)
        print(tested.output)
        return tested

    return run
