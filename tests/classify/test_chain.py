"""Causes, contexts, wrappers, groups, and errors of no client library."""

import errno
import subprocess
import sys
from datetime import timedelta
from functools import partial

import grpc
import httpx
import psycopg
import pydantic
import pytest
import requests
import tenacity
from msgspec.structs import replace

from airflow_blocked.classify import classify
from airflow_blocked.classify.meanings import (
    BAD_REQUEST,
    DENIED,
    LOST_REPLY,
    OUT_OF_ROOM,
    PERMANENT,
    THROTTLED,
    TRANSIENT,
    UNAVAILABLE,
)
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

if sys.version_info < (3, 11):
    from exceptiongroup import ExceptionGroup


class AppError(Exception):
    pass


def fail(error):
    raise error


@pytest.fixture
def post(reply):
    return lambda status, headers=None: requests.post(reply(status, headers)).raise_for_status()


@pytest.fixture
def error_for(post):
    def error_for(*answer):
        with pytest.raises(requests.HTTPError) as caught:
            post(*answer)
        return caught.value

    return error_for


@pytest.fixture
def handling(judge, post):
    """The verdict when ``handler`` fails inside the ``except`` block for a status."""

    def body(status, handler):
        try:
            post(status)
        except requests.RequestException as error:
            handler(error)

    return partial(judge, body)


@pytest.mark.parametrize(
    ("how", "expected"), [("cause", THROTTLED), ("context", THROTTLED), ("none", TRANSIENT)]
)
def test_restated_error(judge, post, how, expected):
    def body():
        try:
            post(429)
        except requests.HTTPError as error:
            if how == "context":
                raise AppError  # noqa: B904
            raise AppError from (error if how == "cause" else None)

    assert judge(body) == expected


def test_bug_in_a_handler_is_not_the_rate_limit(judge, post):
    def body():
        try:
            post(429)
        except requests.HTTPError as error:
            error.response.headers["Retry-After"]

    assert judge(body) == TRANSIENT


def test_unknown_error_from_a_helper_only_waits(handling):
    assert handling(429, lambda error: fail(AppError())) == replace(THROTTLED, refused=False)
    assert handling(400, lambda error: fail(AppError())) == TRANSIENT


@pytest.mark.parametrize(
    ("first", "fallback", "expected"),
    [
        (503, 400, PERMANENT),
        (429, 400, BAD_REQUEST),
        (429, 500, TRANSIENT),
        (429, "reset", TRANSIENT),
        ("reset", 429, replace(THROTTLED, refused=False)),
        (502, 503, LOST_REPLY),
    ],
)
def test_fallback_decides_but_keeps_the_doubt(handling, post, first, fallback, expected):
    assert handling(first, lambda error: post(fallback)) == expected


def test_fallback_that_cannot_connect_keeps_the_doubt(handling, closed_port):
    assert handling("reset", lambda error: httpx.post(f"http://127.0.0.1:{closed_port}")) == UNAVAILABLE


def test_call_after_a_cache_miss_is_still_refused(judge, post):
    def body():
        try:
            {}["order"]
        except KeyError:
            post(429)

    assert judge(body) == THROTTLED


def test_tenacity(judge, post):
    once = partial(tenacity.Retrying, stop=tenacity.stop_after_attempt(1))
    assert judge(once(), post, 429) == THROTTLED
    assert judge(once(retry=tenacity.retry_if_result(bool)), lambda: True) == TRANSIENT


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ((429, 429), THROTTLED),
        ((429, 503), UNAVAILABLE),
        ((429, 502), LOST_REPLY),
        ((429, 500), TRANSIENT),
        ((429, 401), DENIED),
        ((503, 400), PERMANENT),
    ],
)
def test_group(now, error_for, statuses, expected):
    first, second = map(error_for, statuses)
    assert classify(ExceptionGroup("", [first, second]), now=now) == expected
    assert classify(ExceptionGroup("", [second, ExceptionGroup("", [first, second])]), now=now) == expected


def test_group_waits_for_its_longest_hint(now, error_for):
    group = ExceptionGroup("", [error_for(429, {"Retry-After": seconds}) for seconds in (5, 60, 0)])
    assert classify(group, now=now).retry_after == timedelta(seconds=60)


def test_group_with_an_unknown_member(now, error_for):
    assert classify(ExceptionGroup("", [error_for(429), AppError()]), now=now) == TRANSIENT


def test_cycle(now):
    first, second = AppError(), AppError()
    first.__cause__, second.__context__ = second, first
    assert classify(first, now=now) == TRANSIENT


@pytest.mark.parametrize(("length", "expected"), [(50, THROTTLED), (5000, TRANSIENT)])
def test_long_chain(now, error_for, length, expected):
    error = error_for(429)
    for _ in range(length):
        error, cause = AppError(), error
        error.__cause__ = cause
    assert classify(error, now=now) == expected


@pytest.mark.parametrize("base", [Exception, OSError, requests.HTTPError, grpc.RpcError, psycopg.Error])
def test_error_whose_every_attribute_raises(now, base):
    class Broken(base):
        __hash__ = None

        def __getattribute__(self, name):
            raise RuntimeError(name)

    assert classify(Broken.__new__(Broken), now=now) == TRANSIENT


def test_lookalike_is_transient(now):
    class HTTPError(Exception):
        code = status = status_code = http_status = 429
        errno = errno.ENOSPC
        response = httpx.Response(429)

    assert classify(HTTPError("429 Too Many Requests"), now=now) == TRANSIENT


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk(judge):
    with open("/dev/full", "wb", buffering=0) as disk:
        assert judge(disk.write, b"x") == Verdict(Reason.RESOURCE_CAPACITY)


@pytest.mark.parametrize(
    ("code", "expected"), [(errno.EDQUOT, OUT_OF_ROOM), (errno.EACCES, TRANSIENT), (errno.ENOENT, TRANSIENT)]
)
def test_local_os_errors(now, code, expected):
    assert classify(OSError(code, "no"), now=now) == expected


def test_schema_mismatch_is_no_refusal(judge):
    assert judge(pydantic.TypeAdapter(int).validate_python, "many") == Verdict(Reason.NON_RETRYABLE_ERROR)


def test_imports_no_library():
    script = """
import sys
from datetime import datetime, timezone
import msgspec
before = set(sys.modules)
from airflow_blocked.classify import classify
assert classify(ConnectionRefusedError(), now=datetime.now(timezone.utc)).refused
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["airflow_blocked"]
