"""Every client that speaks HTTP gives the same verdict on the same failure."""

import json
import socket
import urllib.request
from datetime import timedelta
from functools import partial

import aiohttp
import anthropic
import azure.core
import azure.core.rest
import botocore.config
import botocore.session
import github
import google.api_core.exceptions
import httpx
import httpx2
import openai
import pytest
import requests
import slack_sdk
import stripe
import urllib3
from azure.core.pipeline.policies import RetryPolicy
from msgspec.structs import replace
from slack_sdk.web.async_client import AsyncWebClient

from airflow_blocked.classify import classify
from airflow_blocked.classify.meanings import (
    BAD_REQUEST,
    DENIED,
    LOST_REPLY,
    NEVER_CONNECTED,
    OUT_OF_ROOM,
    PERMANENT,
    THROTTLED,
    TRANSIENT,
    TRANSIENT_REFUSAL,
    UNAVAILABLE,
)
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

AWS = botocore.session.Session()


def with_requests(url, timeout=10, method="POST"):
    requests.request(method, url, timeout=timeout).raise_for_status()


def with_httpx(url, timeout=10, method="POST", library=httpx):
    library.request(method, url, timeout=timeout, follow_redirects=True).raise_for_status()


async def with_async_httpx(url, timeout=10, method="POST"):
    async with httpx.AsyncClient(timeout=timeout, follow_redirects=True) as client:
        (await client.request(method, url)).raise_for_status()


async def with_aiohttp(url, timeout=10, method="POST"):
    limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
    async with aiohttp.ClientSession(timeout=limits) as session:
        (await session.request(method, url)).raise_for_status()


def with_urllib(url, timeout=10, method="POST"):
    urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=timeout)


def with_azure(url, timeout=10, method="POST"):
    with azure.core.PipelineClient(url, policies=[RetryPolicy.no_retries()]) as client:
        request = azure.core.rest.HttpRequest(method, url)
        client.send_request(request, connection_timeout=timeout, read_timeout=timeout).raise_for_status()


def with_google(url, timeout=10, method="POST"):
    raise google.api_core.exceptions.from_http_response(requests.request(method, url, timeout=timeout))


def with_openai(url, timeout=10, stream=False):
    with openai.OpenAI(api_key="fake", base_url=url, max_retries=0, timeout=timeout) as client:
        list(client.chat.completions.create(model="m", messages=[], stream=stream))


def with_anthropic(url, timeout=10, stream=False):
    with anthropic.Anthropic(api_key="fake", base_url=url, max_retries=0, timeout=timeout) as client:
        list(client.messages.create(model="m", max_tokens=1, messages=[], stream=stream))


def dynamodb(url, timeout=10):
    config = botocore.config.Config(
        retries={"total_max_attempts": 1},
        connect_timeout=timeout,
        read_timeout=timeout,
        defaults_mode="legacy",
    )
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    return AWS.create_client("dynamodb", "us-east-1", endpoint_url=url, config=config, **keys)


def with_botocore(url, timeout=10):
    dynamodb(url, timeout).put_item(TableName="orders", Item={})


def with_stripe(url, timeout=10):
    http = stripe.RequestsClient(timeout=timeout)
    client = stripe.StripeClient(
        "sk_fake", base_addresses={"api": url}, max_network_retries=0, http_client=http
    )
    client.v1.customers.create()


def with_slack(url, timeout=10, client=slack_sdk.WebClient):
    return client("fake", base_url=url, timeout=timeout, retry_handlers=[]).chat_postMessage(
        channel="c", text="hi"
    )


def with_github(url, timeout=10):
    with github.Github(
        auth=github.Auth.Token("fake"), base_url=url, retry=None, timeout=max(1, int(timeout))
    ) as client:
        client.get_user().create_repo("r")


GENERAL = {
    "requests": with_requests,
    "httpx": with_httpx,
    "httpx2": partial(with_httpx, library=httpx2),
    "async httpx": with_async_httpx,
    "aiohttp": with_aiohttp,
    "urllib": with_urllib,
    "azure": with_azure,
    "google": with_google,
}
CLIENTS = GENERAL | {
    "openai": with_openai,
    "anthropic": with_anthropic,
    "botocore": with_botocore,
    "stripe": with_stripe,
    "slack": with_slack,
    "github": with_github,
}


@pytest.fixture(params=CLIENTS)
def call(request):
    return CLIENTS[request.param]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (400, Verdict(Reason.NON_RETRYABLE_ERROR, refused=True)),
        (401, Verdict(Reason.CREDENTIAL_OR_PERMISSION_MISSING, refused=True)),
        (403, Verdict(Reason.CREDENTIAL_OR_PERMISSION_MISSING, refused=True)),
        (404, Verdict(refused=True)),
        (409, Verdict()),
        (422, Verdict(Reason.NON_RETRYABLE_ERROR, refused=True)),
        (429, Verdict(Reason.EXTERNAL_RATE_LIMIT, refused=True)),
        (500, Verdict()),
        (502, Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE, may_hide_write=True)),
        (503, Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE)),
        (504, Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE, may_hide_write=True)),
        (529, Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE)),
    ],
)
def test_status(judge, reply, call, status, expected):
    assert judge(call, reply(status)) == expected


def test_outage_page_with_a_hint(judge, reply, call):
    url = reply(503, {"Retry-After": 7, "Content-Type": "text/html"}, "<h1>Back soon</h1>")
    assert judge(call, url) == replace(UNAVAILABLE, retry_after=timedelta(seconds=7))


def test_connection_refused(judge, call, closed_port):
    assert judge(call, f"http://127.0.0.1:{closed_port}") == Verdict(
        Reason.EXTERNAL_SERVICE_UNAVAILABLE, refused=True
    )


def test_connect_timeout(judge, call, stalled_port):
    assert judge(call, f"http://127.0.0.1:{stalled_port}", timeout=0.1) == NEVER_CONNECTED


def test_unknown_host(judge, call, closed_port, monkeypatch):
    def unknown(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", aiohttp.ThreadedResolver)
    assert judge(call, f"http://localhost:{closed_port}") == NEVER_CONNECTED


def test_read_timeout_is_no_refusal(judge, reply, call):
    assert judge(call, reply("hang"), timeout=0.25) == TRANSIENT


def test_reset_is_no_refusal(judge, reply, call):
    assert judge(call, reply("reset")) == TRANSIENT


def test_untrusted_certificate_is_no_outage(judge, call, untrusted_url):
    assert judge(call, untrusted_url) == TRANSIENT_REFUSAL


@pytest.mark.parametrize("client", GENERAL)
@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_idempotent_method_hides_no_write(judge, reply, client, method):
    assert judge(GENERAL[client], reply(502), method=method) == UNAVAILABLE


@pytest.mark.parametrize("client", [with_requests, with_httpx, with_aiohttp])
def test_write_that_redirected_went_through(judge, reply, client):
    assert judge(client, reply(429) + "/redirect") == replace(THROTTLED, refused=False)
    assert judge(client, reply(502) + "/redirect") == LOST_REPLY
    assert judge(client, reply(429) + "/redirect", method="GET") == THROTTLED


@pytest.mark.parametrize("client", [with_requests, with_httpx, with_aiohttp])
@pytest.mark.parametrize("url", ["/orders", "gopher://127.0.0.1/"])
def test_malformed_url(judge, client, url):
    assert judge(client, url) == BAD_REQUEST


@pytest.mark.parametrize(
    ("host", "echo", "expected"),
    [
        ("shop.test", {}, LOST_REPLY),
        ("shop.test", {"Idempotency-Key": "k"}, UNAVAILABLE),
        ("api.stripe.com", {}, UNAVAILABLE),
    ],
)
def test_idempotency_key_counts_only_where_honoured(judge, host, echo, expected):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(504, headers=echo)))
    response = client.post(f"https://{host}/", headers={"Idempotency-Key": "k"})
    assert judge(response.raise_for_status) == expected


def test_urllib3_out_of_retries(judge, reply, closed_port):
    retry = urllib3.Retry(total=0, status_forcelist=[429, 502])
    assert judge(urllib3.request, "GET", reply(429), retries=retry) == THROTTLED
    assert judge(urllib3.request, "GET", f"http://127.0.0.1:{closed_port}", retries=retry) == NEVER_CONNECTED
    assert judge(urllib3.request, "GET", reply("reset"), retries=retry) == TRANSIENT
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        assert judge(session.get, reply(502)) == UNAVAILABLE


@pytest.mark.parametrize(
    ("client", "status", "error", "expected"),
    [
        (with_openai, 429, {"code": "insufficient_quota"}, DENIED),
        (with_openai, 429, {"code": "project_spend_limit_exceeded"}, DENIED),
        (with_openai, 429, {"code": "rate_limit_exceeded", "message": "See insufficient_quota."}, THROTTLED),
        (with_openai, 401, {"type": "invalid_request_error", "code": "invalid_api_key"}, DENIED),
        (with_anthropic, 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, DENIED),
        (with_anthropic, 429, {"details": {"error_code": "ramp_limit_exceeded"}}, THROTTLED),
        (with_anthropic, 400, {"message": "You have reached your specified API usage limits."}, DENIED),
        (with_anthropic, 402, {"type": "billing_error"}, DENIED),
        (with_stripe, 400, {"code": "rate_limit"}, THROTTLED),
        (with_stripe, 402, {"type": "card_error", "code": "card_declined"}, BAD_REQUEST),
        (with_stripe, 400, {"type": "idempotency_error"}, PERMANENT),
        (with_google, 403, {"errors": [{"reason": "rateLimitExceeded"}]}, THROTTLED),
        (with_google, 403, {"errors": [{"reason": "quotaExceeded"}]}, DENIED),
        (
            with_google,
            429,
            {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2.5s"}]},
            replace(THROTTLED, retry_after=timedelta(seconds=2.5)),
        ),
        (with_slack, 200, "invalid_auth", DENIED),
        (with_slack, 200, "ratelimited", THROTTLED),
        (with_slack, 200, "channel_not_found", BAD_REQUEST),
        (with_slack, 200, "fatal_error", TRANSIENT),
        (partial(with_slack, client=AsyncWebClient), 200, "token_revoked", DENIED),
    ],
)
def test_error_code_beats_status(judge, reply, client, status, error, expected):
    assert judge(client, reply(status, body={"ok": False, "error": error})) == expected


@pytest.mark.parametrize(
    ("client", "error", "expected"),
    [
        (with_anthropic, {"type": "overloaded_error"}, UNAVAILABLE),
        (with_anthropic, {"type": "api_error"}, TRANSIENT),
        (with_openai, {"code": "rate_limit_exceeded"}, replace(THROTTLED, refused=False)),
    ],
)
def test_error_inside_a_stream(judge, reply, client, error, expected):
    events = f"event: error\ndata: {json.dumps({'type': 'error', 'error': error})}\n\n"
    assert judge(client, reply(200, {"Content-Type": "text/event-stream"}, events), stream=True) == expected


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (400, "ThrottlingException", THROTTLED),
        (400, "ProvisionedThroughputExceededException", THROTTLED),
        (503, "SlowDown", replace(THROTTLED, refused=False)),
        (400, "ExpiredTokenException", DENIED),
        (400, "ValidationException", BAD_REQUEST),
        (400, "ResourceNotFoundException", TRANSIENT_REFUSAL),
        (400, "IncorrectInstanceState", TRANSIENT_REFUSAL),
        (400, "RequestTimeout", TRANSIENT),
        (500, "InsufficientInstanceCapacity", OUT_OF_ROOM),
    ],
)
def test_aws_codes(judge, reply, status, code, expected):
    assert judge(with_botocore, reply(status, body={"__type": code})) == expected


def test_aws_read_hides_no_write(judge, reply):
    assert judge(dynamodb(reply(504)).list_tables) == UNAVAILABLE


def test_aws_bad_parameters(judge, reply):
    assert judge(dynamodb(reply(200)).put_item) == BAD_REQUEST


@pytest.mark.parametrize("client", [with_github, with_requests])
def test_github_403(judge, reply, now, client):
    def forbidden(message, remaining):
        window = {"X-RateLimit-Remaining": remaining, "X-RateLimit-Reset": int(now.timestamp()) + 90}
        return judge(client, reply(403, window, {"message": message}))

    assert forbidden("API rate limit exceeded", 0) == replace(THROTTLED, retry_after=timedelta(seconds=90))
    assert forbidden("Resource not accessible by integration", 4999) == DENIED


def test_github_secondary_limit_without_headers(judge, reply):
    assert (
        judge(with_github, reply(403, body={"message": "You have exceeded a secondary rate limit"}))
        == THROTTLED
    )


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (azure.core.exceptions.HttpResponseError("no response"), TRANSIENT),
        (azure.core.exceptions.ClientAuthenticationError("no token"), DENIED),
        (google.api_core.exceptions.GoogleAPICallError("no code"), TRANSIENT),
        (google.api_core.exceptions.BadRequest("the job failed"), PERMANENT),
        (google.api_core.exceptions.DeadlineExceeded("slow"), TRANSIENT),
        (botocore.exceptions.NoCredentialsError(), DENIED),
        (requests.HTTPError("no response"), TRANSIENT),
    ],
)
def test_errors_without_a_response(now, error, expected):
    assert classify(error, now=now) == expected
