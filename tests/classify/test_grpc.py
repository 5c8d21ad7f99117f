"""grpc, by itself and under google-api-core."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import pytest
from google.api_core import exceptions, grpc_helpers, retry
from google.rpc import error_details_pb2, status_pb2
from msgspec.structs import replace

from airflow_blocked.classify.meanings import (
    BAD_REQUEST,
    DENIED,
    LOST_REPLY,
    PERMANENT,
    THROTTLED,
    TRANSIENT,
    TRANSIENT_REFUSAL,
    UNAVAILABLE,
)
from airflow_blocked.classify.retry_info import delay_in_details, delay_in_trailer


@pytest.fixture(scope="module")
def fail_with():
    script = {}

    def handle(request, context):
        if script["code"] == "OK":
            return bytes(5 << 20)
        context.set_trailing_metadata(script["trailers"])
        return context.abort(grpc.StatusCode[script["code"]], "no")

    def fail_with(code, *trailers):
        script.update(code=code, trailers=trailers)
        return port

    methods = {"Call": grpc.unary_unary_rpc_method_handler(handle)}
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("Fake", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield fail_with
    server.stop(None).wait()


OPTIONS = [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)]


def with_grpc(port, wrap=lambda method: method):
    with grpc.insecure_channel(f"ipv4:127.0.0.1:{port}", OPTIONS) as channel:
        wrap(channel.unary_unary("/Fake/Call"))(b"", timeout=10)


async def with_async_grpc(port):
    async with grpc.aio.insecure_channel(f"ipv4:127.0.0.1:{port}", OPTIONS) as channel:
        await channel.unary_unary("/Fake/Call")(b"", timeout=10)


def with_google(port):
    with_grpc(port, grpc_helpers.wrap_errors)


@pytest.fixture(params=[with_grpc, with_async_grpc, with_google])
def call(request):
    return request.param


def retry_info(seconds):
    info = error_details_pb2.RetryInfo()
    info.retry_delay.FromTimedelta(timedelta(seconds=seconds))
    return info


def status_with(seconds):
    status = status_pb2.Status(code=8, message="no")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason="SLOW_DOWN"))
    status.details.add().Pack(retry_info(seconds))
    return status.SerializeToString()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("RESOURCE_EXHAUSTED", THROTTLED),
        ("UNAVAILABLE", LOST_REPLY),
        ("UNAUTHENTICATED", DENIED),
        ("PERMISSION_DENIED", DENIED),
        ("INVALID_ARGUMENT", BAD_REQUEST),
        ("NOT_FOUND", TRANSIENT_REFUSAL),
        ("DEADLINE_EXCEEDED", TRANSIENT),
        ("INTERNAL", TRANSIENT),
    ],
)
def test_code(judge, fail_with, call, code, expected):
    assert judge(call, fail_with(code)) == expected


@pytest.mark.parametrize(
    ("trailer", "expected"),
    [
        (("grpc-retry-pushback-ms", "1500"), timedelta(seconds=1.5)),
        (("grpc-retry-pushback-ms", "-1"), None),
        (("grpc-status-details-bin", status_with(300.25)), timedelta(seconds=300.25)),
        (("grpc-status-details-bin", status_with(-3)), None),
    ],
    ids=["pushback", "negative pushback", "retry info", "negative retry info"],
)
def test_hint(judge, fail_with, call, trailer, expected):
    assert judge(call, fail_with("RESOURCE_EXHAUSTED", trailer)) == replace(THROTTLED, retry_after=expected)


def test_connection_refused(judge, call, closed_port):
    assert judge(call, closed_port) == UNAVAILABLE


def test_oversized_reply_is_no_rate_limit(judge, fail_with, call):
    assert judge(call, fail_with("OK")) == PERMANENT


def test_google_out_of_retries(judge, fail_with):
    retrying = retry.Retry(retry.if_exception_type(exceptions.ResourceExhausted), timeout=0)
    assert judge(retrying(with_google), fail_with("RESOURCE_EXHAUSTED")) == THROTTLED


def test_parsed_retry_info():
    assert delay_in_details([error_details_pb2.ErrorInfo(), retry_info(4.5)]) == timedelta(seconds=4.5)


def test_trailer_cut_short():
    status = status_with(300)
    assert {delay_in_trailer(status[:length]) for length in range(len(status))} == {None}
