"""Airflow's own errors."""

import json
from datetime import timedelta
from functools import partial

import aiohttp
import pytest
from airflow.providers.http.hooks.http import HttpAsyncHook, HttpHook
from airflow.providers.http.operators.http import HttpOperator
from airflow.sdk import DAG, BaseHook, Connection, Variable
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException, TaskDeferred
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.context import ConnectionAccessor, VariableAccessor
from airflow.secrets.environment_variables import EnvironmentVariablesBackend
from msgspec.structs import replace

from airflow_blocked.classify import classify
from airflow_blocked.classify.meanings import (
    BAD_REQUEST,
    DENIED,
    LOST_REPLY,
    NEVER_CONNECTED,
    THROTTLED,
    TRANSIENT,
    UNAVAILABLE,
)
from airflow_blocked.core.verdict import Credential


@pytest.fixture(autouse=True)
def no_metadata_database(monkeypatch):
    monkeypatch.setattr(supervisor, "ensure_secrets_backend_loaded", lambda: [EnvironmentVariablesBackend()])


@pytest.fixture
def connect(monkeypatch):
    return lambda url: monkeypatch.setenv("AIRFLOW_CONN_API", json.dumps({"conn_type": "http", "host": url}))


def with_hook():
    HttpHook("POST", "api").run("/")


async def with_async_hook():
    async with aiohttp.ClientSession() as session:
        await HttpAsyncHook("POST", "api", retry_limit=1).run(session=session, endpoint="/")


@pytest.mark.parametrize("call", [with_hook, with_async_hook])
def test_http_hook(judge, reply, connect, closed_port, call):
    connect(reply(429, {"Retry-After": 7}))
    assert judge(call) == replace(THROTTLED, retry_after=timedelta(seconds=7))
    for status, expected in {400: BAD_REQUEST, 401: DENIED, 500: TRANSIENT, 502: LOST_REPLY}.items():
        reply(status)
        assert judge(call) == expected
    connect(f"http://127.0.0.1:{closed_port}")
    assert judge(call) == NEVER_CONNECTED


@pytest.fixture
def with_deferral(monkeypatch):
    monkeypatch.setattr(
        "airflow.providers.http.triggers.http.HttpAsyncHook", partial(HttpAsyncHook, retry_limit=1)
    )

    async def run(method):
        operator = HttpOperator(task_id="call", http_conn_id="api", method=method, deferrable=True)
        with pytest.raises(TaskDeferred) as deferral:
            operator.execute({})
        (event,) = [event async for event in deferral.value.trigger.run()]
        operator.execute_complete({}, event.payload)

    return run


@pytest.mark.parametrize(
    ("method", "status", "expected"),
    [
        ("POST", 429, THROTTLED),
        ("POST", 401, DENIED),
        ("POST", 500, TRANSIENT),
        ("POST", 503, UNAVAILABLE),
        ("POST", 502, LOST_REPLY),
        ("GET", 502, UNAVAILABLE),
    ],
)
def test_deferrable_operator(judge, reply, connect, with_deferral, method, status, expected):
    connect(reply(status))
    assert judge(with_deferral, method) == replace(expected, from_trigger_event=True)


def test_deferrable_operator_passes_on_the_servers_delay(judge, reply, connect, with_deferral):
    connect(reply(429, {"Retry-After": 7}))
    expected = replace(THROTTLED, retry_after=timedelta(seconds=7), from_trigger_event=True)
    assert judge(with_deferral, "GET") == expected


def test_deferrable_operator_has_no_connection(judge, with_deferral):
    expected = replace(DENIED, missing=Credential("connection", "api"), from_trigger_event=True)
    assert judge(with_deferral, "GET") == expected


def test_deferrable_operator_cannot_connect(judge, connect, with_deferral, closed_port):
    connect(f"http://127.0.0.1:{closed_port}")
    assert judge(with_deferral, "POST") == replace(NEVER_CONNECTED, from_trigger_event=True)


@pytest.mark.parametrize(
    "error",
    [
        AirflowException("429:Too Many Requests"),
        AirflowException("Process returned non-zero exit status 1.\n503 Server Error: Service Unavailable"),
        AirflowException("Unexpected error in the operation: order 503: not found"),
        RuntimeError("Unexpected error in the operation: 503:Service Unavailable"),
        AirflowNotFoundException("No such pool"),
    ],
)
def test_other_text_is_transient(now, error):
    assert classify(error, now=now) == TRANSIENT


def render(template):
    operator = HttpOperator(task_id="call", endpoint=template, dag=DAG("dag"))
    variables = {
        "value": VariableAccessor(deserialize_json=False),
        "json": VariableAccessor(deserialize_json=True),
    }
    operator.render_template_fields({"var": variables, "conn": ConnectionAccessor()})


@pytest.mark.parametrize(
    ("call", "argument", "kind"),
    [
        (Connection.get, "absent", "connection"),
        (Connection.async_get, "absent", "connection"),
        (BaseHook.get_connection, "absent", "connection"),
        (render, "{{ conn.absent.host }}", "connection"),
        (Variable.get, "absent", "variable"),
        (render, "{{ var.value.absent }}", "variable"),
        (render, "{{ var.json.absent.field }}", "variable"),
    ],
)
def test_missing_credential(judge, call, argument, kind):
    assert judge(call, argument) == replace(DENIED, missing=Credential(kind, "absent"))
