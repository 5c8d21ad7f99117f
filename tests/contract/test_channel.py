"""Commands against Airflow's real Execution API, with its authentication, served in this process."""

from datetime import timedelta
from uuid import uuid4

import msgspec
import pytest
from sqlalchemy import NullPool, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session

from airflow_blocked.core.protocol import (
    KEY_PREFIX,
    MAX_COMMAND_BYTES,
    Declaration,
    Enter,
    Failure,
    Report,
    Request,
)
from airflow_blocked.core.rules import NodeRules, PlanRules
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

pytestmark = pytest.mark.xdist_group("contract")

DECLARATION = Declaration(NodeRules(attempts=3, delays=(timedelta(hours=1),)), PlanRules(), 10, None)
ERROR = Report(Failure("boom"))


@pytest.fixture(scope="module")
def server():
    from airflow.api_fastapi.execution_api.app import create_task_execution_api_app
    from fastapi.testclient import TestClient

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", uuid4().hex * 2)
        with TestClient(create_task_execution_api_app()) as client:
            yield client


class Worker:
    def __init__(self, server, ti_id):
        from airflow.api_fastapi.execution_api.app import _jwt_generator

        self.server, self.ti_id, self.launch = server, ti_id, uuid4().hex
        self.headers = {"Authorization": f"Bearer {_jwt_generator().generate({'sub': str(ti_id)})}"}

    def url(self, sequence):
        return f"/store/ti/{self.ti_id}/{KEY_PREFIX}{self.launch}/{sequence}"

    def put(self, url, value):
        return self.server.put(url, json={"value": value}, headers=self.headers)

    def get(self, url):
        return self.server.get(url, headers=self.headers)

    def request(self, sequence, command):
        return msgspec.to_builtins(
            Request(self.launch, sequence, command, DECLARATION if sequence == 1 else None)
        )

    def send(self, sequence, command):
        return self.put(self.url(sequence), self.request(sequence, command))

    def ask(self, sequence, command):
        self.send(sequence, command).raise_for_status()
        return self.get(self.url(sequence)).json()["value"]


@pytest.fixture
def launch(server, engine, monkeypatch):
    from airflow.api_fastapi.common.db.common import _get_session

    def session():
        with Session(engine, autoflush=False) as session:
            yield session
            session.commit()

    # From 3.4, authentication reads the task's row in a session of its own.
    same_database = create_async_engine(engine.url.set(drivername="sqlite+aiosqlite"), poolclass=NullPool)
    monkeypatch.setattr("airflow.settings.AsyncSession", async_sessionmaker(same_database))
    server.app.dependency_overrides[_get_session] = session
    return lambda ti_id: Worker(server, ti_id)


@pytest.fixture
def sql(engine):
    def query(statement):
        with engine.connect() as connection:
            return connection.execute(text(statement)).all()

    return query


def refusal(response):
    assert response.status_code == 409, response.text
    return response.json()["detail"]["blocked_refusal"]


def test_a_repeated_command_applies_once(launch, add_task, sql):
    worker = launch(add_task())
    assert worker.ask(1, Enter()) == worker.ask(1, Enter())
    assert worker.ask(2, ERROR) == worker.ask(2, ERROR)
    assert worker.send(1, Enter()).is_success
    assert sql("select state, retries, crashes from blocked_node") == [("retry_wait", 1, 0)]
    assert sql("select retries from blocked_plan") == [(1,)]


def test_a_stale_launch_is_refused(launch, add_task, sql):
    ti_id = add_task()
    old, new = launch(ti_id), launch(ti_id)
    old.ask(1, Enter())
    new.ask(1, Enter())
    assert "later launch" in refusal(old.send(2, ERROR))
    assert "later launch" in refusal(old.send(1, Enter()))
    assert sql("select launch, retries from blocked_node") == [(new.launch, 0)]


def test_a_task_that_is_not_running_is_refused(launch, add_task, sql):
    assert "failed, not running" in refusal(launch(add_task(state="failed")).send(1, Enter()))
    assert sql("select id from blocked_plan") == []


def test_one_task_cannot_reach_anothers_plan(launch, add_task, sql):
    one, other = launch(add_task("one")), launch(add_task("other"))
    one.ask(1, Enter())
    assert other.put(one.url(2), one.request(2, ERROR)).status_code == 403
    assert other.get(one.url(1)).status_code == 403

    other.launch = one.launch
    assert other.get(other.url(1)).status_code == 404
    assert refusal(other.send(2, ERROR))
    assert sql("select state, retries from blocked_node") == [("running", 0)]


def test_an_oversized_command_is_refused(launch, add_task):
    worker = launch(add_task())
    worker.ask(1, Enter())
    assert "over the limit" in refusal(worker.send(2, Report(Failure("x" * MAX_COMMAND_BYTES))))


@pytest.mark.parametrize(
    "change",
    [
        {"command": {"type": "Unknown"}},
        {"command": None},
        {"sequence": "first"},
        {"sequence": 2**70},
        {"launch": "x" * 1000},
        {"declaration": {}},
    ],
    ids=lambda change: repr(change)[:30],
)
def test_a_malformed_command_is_refused(launch, add_task, sql, change):
    worker = launch(add_task())
    assert refusal(worker.put(worker.url(1), {**worker.request(1, Enter()), **change}))
    assert sql("select id from blocked_plan") == []


@pytest.mark.parametrize("sequence", ["2", "first", "9" * 30])
def test_a_reply_that_was_never_given_is_not_found(launch, add_task, sequence):
    worker = launch(add_task())
    worker.ask(1, Enter())
    assert worker.get(worker.url(sequence)).status_code == 404


def test_other_keys_are_stored_and_commands_are_not(launch, add_task, sql):
    worker = launch(add_task())
    worker.ask(1, Enter())
    url = f"/store/ti/{worker.ti_id}/cursor"
    worker.put(url, 40).raise_for_status()
    assert worker.get(url).json() == {"value": 40}
    assert sql("select key from task_state_store") == [("cursor",)]


@pytest.mark.parametrize(("triggered_by", "wait"), [("CLI", 3600), ("TEST", 0)])
def test_skip_time_holds_only_in_test_runs(launch, add_task, monkeypatch, triggered_by, wait):
    from airflow_blocked.provider import database, settings

    monkeypatch.setenv("AIRFLOW__BLOCKED__SKIP_TIME", "True")
    monkeypatch.setattr(database, "_settings", settings.read)
    worker = launch(add_task(triggered_by=triggered_by))
    worker.ask(1, Enter())
    throttled = Failure("429", Verdict(Reason.EXTERNAL_RATE_LIMIT, retry_after=timedelta(hours=1)))
    order = worker.ask(2, Report(throttled))["order"]
    assert msgspec.convert(order["wait"], timedelta).total_seconds() == pytest.approx(wait, rel=0.2)


def test_a_command_leaves_no_lock_for_the_event_loop_to_release(server, launch, add_task, engine):
    from airflow.api_fastapi.common.db.common import _get_session

    held = []

    def session():
        with Session(engine, autoflush=False) as session:
            yield session
            held.append(session.in_transaction())

    server.app.dependency_overrides[_get_session] = session
    assert launch(add_task()).ask(1, Enter())["order"]["type"] == "Go"
    assert set(held) == {False}
