"""These settings are read when Airflow starts, so each test has a real process of its own."""

import json
from pathlib import Path

import pytest

from harness.client import Client
from harness.stack import Stack


@pytest.fixture
def airflow(new_env):
    return Client(Stack({**new_env(), "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parent / "dags")}))


@pytest.fixture
def run(airflow, service):
    def run(dag_id, **env):
        conf = json.dumps({"url": service.url})
        done = airflow.stack.airflow("dags", "test", dag_id, "--conf", conf, check=False, **env)
        print(done.stdout, done.stderr)
        return done.returncode, done.stdout + done.stderr

    return run


def assert_failed_once_without_running(airflow, service):
    assert service.calls() == []
    assert airflow.sql("select state, try_number from task_instance where task_id = 'work'") == [
        ("failed", 1)
    ]


def test_an_unmigrated_ledger_names_the_remedy(airflow, run, service):
    for (table,) in airflow.sql(
        "select name from sqlite_master where type = 'table' and name like '%blocked%'"
    ):
        airflow.sql(f"drop table {table}")
    code, output = run("one_call")
    assert code == 1
    assert output.count("Run `airflow db migrate`") == 1
    assert_failed_once_without_running(airflow, service)


def test_another_backend_names_the_remedy(airflow, run, service):
    code, output = run("one_call", AIRFLOW__STATE_STORE__BACKEND="stores.OwnStore")
    assert code == 1
    assert output.count("LedgerCommands first among its bases") == 1
    assert_failed_once_without_running(airflow, service)
    assert airflow.sql("select key from task_state_store") == []


def test_works_with_the_mixin_and_with_a_store_on_the_workers(run, service):
    service.script("/result", 503, 200)
    code, _ = run(
        "job",
        AIRFLOW__BLOCKED__SKIP_TIME="True",
        AIRFLOW__STATE_STORE__BACKEND="stores.MixedStore",
        AIRFLOW__WORKERS__STATE_STORE_BACKEND="stores.WorkerStore",
    )
    assert code == 0
    assert [call.path for call in service.calls()] == ["/submit", "/status", "/result", "/result"]
