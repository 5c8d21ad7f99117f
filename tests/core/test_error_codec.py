import asyncio
import enum
import gc
import inspect
import json
import socket
import sqlite3
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from datetime import datetime, timezone
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType

import aiohttp
import anthropic
import azure.core
import azure.core.rest
import botocore.config
import botocore.exceptions
import botocore.session
import google.api_core.exceptions
import httpx
import httpx2
import openai
import psycopg
import psycopg2
import pydantic
import pytest
import requests
import slack_sdk
import sqlalchemy
import stripe
from azure.core.pipeline.policies import RetryPolicy
from pydantic_core import PydanticCustomError

from airflow_blocked import Blocked, Escalation, Rejected, Unstorable
from airflow_blocked.classify import classify
from airflow_blocked.core import codec, error_parts
from airflow_blocked.core.error_codec import MAX_BYTES, decode, encode
from tests.classify.conftest import Postgres, serving

TOKEN, SENT = "fake-token-123", "sent-in-the-body"
AUTH = {"Authorization": TOKEN}
BODY = {"error": {"message": "no", "code": "slow_down"}, "__type": "ConditionalCheckFailedException"}
NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b"x" * 2 * MAX_BYTES if self.path == "/large" else json.dumps(BODY).encode()
        self.send_response(307 if self.path == "/moved" else 429)
        for name, value in {"Content-Type": "application/json", "Retry-After": "7", "Location": "/"}.items():
            self.send_header(name, value)
        if self.path == "/chunked":
            self.send_header("Transfer-Encoding", "chunked")
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.path == "/slow":
            self.server.go_on.wait(20)
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    server.go_on = threading.Event()
    yield f"http://127.0.0.1:{server.server_port}"
    server.go_on.set()


def caught(call, *args, **kwargs):
    try:
        if inspect.iscoroutine(result := call(*args, **kwargs)):
            asyncio.run(result)
    except BaseException as error:
        return error
    pytest.fail("The call raised nothing.")


def again(error, names=None):
    back = decode(encode(error), names)
    assert isinstance(back, type(error))
    assert (type(back).__name__, str(back)) == (type(error).__name__, str(error))
    return back


def with_requests(url, **options):
    requests.post(url, headers=AUTH, data=SENT, cookies={"c": TOKEN}, **options).raise_for_status()


def with_httpx(url, library=httpx):
    library.post(url, headers=AUTH, content=SENT, follow_redirects=True).raise_for_status()


def with_urllib(url):
    urllib.request.urlopen(urllib.request.Request(url, SENT.encode(), AUTH))


async def with_aiohttp(url):
    async with aiohttp.ClientSession(headers=AUTH) as session:
        (await session.post(url, data=SENT)).raise_for_status()


def with_openai(url):
    with openai.OpenAI(api_key=TOKEN, base_url=url, max_retries=0) as client:
        client.chat.completions.create(model=SENT, messages=[])


def with_anthropic(url):
    with anthropic.Anthropic(api_key=TOKEN, base_url=url, max_retries=0) as client:
        client.messages.create(model=SENT, max_tokens=1, messages=[])


def dynamodb(url):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    keys = {"aws_access_key_id": TOKEN, "aws_secret_access_key": TOKEN}
    session = botocore.session.Session()
    return session.create_client("dynamodb", "us-east-1", endpoint_url=url, config=config, **keys)


def with_botocore(url):
    dynamodb(url).put_item(TableName=SENT, Item={})


def with_stripe(url):
    client = stripe.StripeClient(TOKEN, base_addresses={"api": url}, max_network_retries=0)
    client.v1.customers.create({"name": SENT})


def with_slack(url):
    slack_sdk.WebClient(TOKEN, base_url=url, retry_handlers=[]).chat_postMessage(channel="c", text=SENT)


def with_google(url):
    raise google.api_core.exceptions.from_http_response(requests.post(url, headers=AUTH, data=SENT))


def with_azure(url):
    with azure.core.PipelineClient(url, policies=[RetryPolicy.no_retries()]) as client:
        request = azure.core.rest.HttpRequest("POST", url, headers=AUTH, content=SENT)
        client.send_request(request).raise_for_status()


def of_response(error):
    reply = error.response
    said = reply.status_code, reply.headers["retry-after"], reply.json(), reply.content
    return *said, reply.request.method, str(reply.url)


CLIENTS = {
    "requests": (with_requests, of_response),
    "httpx": (with_httpx, of_response),
    "httpx2": (lambda url: with_httpx(url, httpx2), of_response),
    "openai": (with_openai, lambda e: (of_response(e), e.status_code, e.body, e.code)),
    "anthropic": (with_anthropic, lambda e: (of_response(e), e.status_code, e.body)),
    "urllib": (with_urllib, lambda e: (e.code, e.headers["retry-after"], e.getheader("location"), e.read())),
    "aiohttp": (with_aiohttp, lambda e: (e.status, e.headers["retry-after"], e.request_info.url)),
    "botocore": (with_botocore, lambda e: (e.response, e.operation_name)),
    "stripe": (with_stripe, lambda e: (e.http_status, e.headers["retry-after"], e.json_body, e.error.code)),
    "slack": (with_slack, lambda e: (e.response.status_code, e.response.headers, e.response["error"])),
    "google": (with_google, lambda e: (of_response(e), e.code, e.message, e.errors)),
    "azure": (with_azure, lambda e: (of_response(e), e.status_code, e.error.code, e.response.text())),
}


def stored_text(data):
    """All that was stored, with bytes out of their base64."""
    return repr(json.loads(data, object_hook=lambda d: codec.unpack(d, None) if d.get("$") == "bytes" else d))


@pytest.mark.parametrize("client", CLIENTS)
def test_an_http_error_keeps_its_reply_and_nothing_that_was_sent(url, client):
    call, read = CLIENTS[client]
    error = caught(call, url)
    back = again(error)
    assert type(back) is type(error) or client == "botocore"
    assert read(decode(encode(back))) == read(back) == read(error)
    assert classify(back, now=NOW) == classify(error, now=NOW)
    stored = stored_text(encode(error))
    assert TOKEN not in stored
    assert SENT not in stored


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp"])
def test_a_redirect_is_kept_without_its_request(url, client):
    error = caught(CLIENTS[client][0], f"{url}/moved")
    back = again(error)
    assert len(getattr(back, "response", back).history) == 1
    assert classify(back, now=NOW) == classify(error, now=NOW)
    assert TOKEN not in (stored := stored_text(encode(error)))
    assert SENT not in stored


@pytest.mark.parametrize("client", CLIENTS)
def test_a_refused_connection(url, client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = caught(CLIENTS[client][0], f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert classify(again(error), now=NOW) == classify(error, now=NOW)
    assert TOKEN not in (stored := stored_text(encode(error)))
    assert SENT not in stored


def test_a_reply_that_only_the_context_holds(url):
    def like_http_hook():
        try:
            with_requests(url)
        except requests.HTTPError:
            raise RuntimeError("429:Too Many Requests")  # noqa: B904

    back = again(caught(like_http_hook))
    assert (back.__cause__, back.__suppress_context__) == (None, False)
    assert back.__context__.response.json() == BODY


def test_a_streamed_body_is_not_read(url, server):
    with httpx.stream("POST", f"{url}/slow") as reply:
        errors = caught(with_requests, f"{url}/slow", stream=True), caught(reply.raise_for_status)
        first, second = map(again, errors)
        server.go_on.set()
        assert errors[0].response.json() == json.loads(errors[1].response.read()) == BODY
    assert first.response.status_code == second.response.status_code == 429
    with pytest.raises(Unstorable, match="not kept"):
        first.response.json()


def test_urllib_can_still_read_its_body(url, server, monkeypatch):
    chunked, large = caught(with_urllib, f"{url}/chunked"), caught(with_urllib, f"{url}/large")
    assert chunked.read(1) == b"{"
    with again(chunked) as back:
        assert back.read() == chunked.read() == json.dumps(BODY).encode()[1:]
    assert again(large).code == 429
    assert large.read() == b"x" * 2 * MAX_BYTES

    monkeypatch.setattr(error_parts, "BODY_WAIT", 0.05)
    back = again(slow := caught(with_urllib, f"{url}/slow"))
    server.go_on.set()
    assert json.load(slow) == BODY
    with pytest.raises(Unstorable, match="not kept"):
        back.read()


def test_botocore_makes_its_class_only_in_the_except_clause(url):
    data = encode(caught(with_botocore, url))
    try:
        raise decode(data)
    except dynamodb(url).exceptions.ResourceNotFoundException:
        pytest.fail("It has another name.")
    except dynamodb(url).exceptions.ConditionalCheckFailedException:
        pass


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_postgres_errors(driver):
    with serving(Postgres) as server:
        server.script = False, "23505", "duplicate key"
        login = (
            f"host=127.0.0.1 port={server.port} user=u password={TOKEN} sslmode=disable gssencmode=disable"
        )
        connection = driver.connect(login)
        error = caught(connection.cursor().execute, "insert")
        connection.close()
        server.script = True, "28P01", "wrong password"
        refused = caught(driver.connect, login)
    back = again(error)
    assert isinstance(back, driver.errors.UniqueViolation)
    assert (back.diag.sqlstate, back.diag.message_primary) == ("23505", "duplicate key")
    assert (back.sqlstate if driver is psycopg else back.pgcode) == "23505"
    again(refused)
    assert TOKEN not in stored_text(encode(refused))


def test_sqlalchemy_and_sqlite_errors():
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        error = caught(connection.execute, sqlalchemy.text("select :a from absent"), {"a": 1})
    back = again(error)
    assert (type(back), back.statement, back.params) == (type(error), error.statement, (1,))
    assert (type(back.orig), vars(back.orig)) == (sqlite3.OperationalError, vars(error.orig))
    assert back.__cause__ is back.orig


class Size(enum.Enum):
    LARGE = 1


class Order:
    def __init__(self, total):
        self.total = total


class Declined(Exception):
    __slots__ = ("code",)

    def __init__(self, order, *, code):
        super().__init__(f"declined with {code}")
        self.order, self.code = order, code


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (caught(open, "/absent/file"), "errno strerror filename filename2"),
        (OSError("only a text"), "errno filename"),
        (BlockingIOError(11, "later", 3), "characters_written"),
        (KeyError(("a", 1)), ""),
        (StopIteration({"a": Decimal(1), Size.LARGE: {NOW}}), "value"),
        (SystemExit(3), "code"),
        (caught(b"\xff".decode), "object start end reason"),
        (caught(compile, "1 +", "file", "exec"), "lineno offset text"),
        (ValueError("\ud800", float("inf"), 2**80), ""),
        (caught(json.loads, "{"), "doc pos lineno msg"),
        (subprocess.CalledProcessError(2, ["ls"], b"out", b"err"), "returncode cmd stdout stderr"),
        (Rejected("no", by="ana", comment="too much"), "by comment"),
        (Blocked("missing_input", "later", retry_after="1m"), "reason message retry_after until"),
        (
            Blocked("missing_input", "x", until=NOW, escalation=Escalation("a", "1h", print)),
            "until escalation",
        ),
    ],
    ids=lambda each: type(each).__name__,
)
def test_type_arguments_and_attributes(error, attributes):
    back = again(error)
    assert type(back) is type(error)
    for name in ("args", *attributes.split()):
        assert getattr(back, name) == getattr(error, name)


def test_a_class_with_its_own_signature_slots_and_objects():
    error = Declined(Order(Decimal(5)), code=51)
    error.order.error, error.lock = error, threading.Lock()
    back = again(error)
    assert (type(back.order), back.order.total, back.code, back.order.error) == (Order, 5, 51, back)
    with pytest.raises(Unstorable, match="not kept"):
        back.lock.acquire()


def test_a_text_that_comes_from_what_is_not_kept():
    again(ValueError(threading.Lock(), Order(1)))


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Groups came with Python 3.11.")
def test_a_group():
    inner = ExceptionGroup("inner", [Declined(None, code=1)])  # noqa: F821
    group = BaseExceptionGroup("outer", [KeyboardInterrupt(), inner])  # noqa: F821
    group.add_note("a note")
    inner.__cause__ = group
    back = again(group)
    assert back.subgroup(Declined).exceptions[0].exceptions[0].code == 1
    assert (back.__notes__, back.exceptions[1].__cause__) == (["a note"], back)


class Form(pydantic.BaseModel):
    age: int = pydantic.Field(gt=0)
    tags: list[str]
    name: str

    @pydantic.field_validator("name")
    @classmethod
    def check(cls, name):
        raise PydanticCustomError("taken", "{name} is taken", {"name": name}) if name else ValueError("empty")


@pytest.mark.parametrize(
    "error",
    [
        caught(Form, age=0, name="ana"),
        caught(Form.model_validate_json, '{"age": "x", "tags": 1, "name": ""}'),
    ],
    ids=["python", "json"],
)
def test_a_validation_error(error):
    back = again(error)
    assert (type(back), repr(back.errors())) == (pydantic.ValidationError, repr(error.errors()))


def test_classes_that_a_function_defines():
    def define():
        class Local(Exception):
            pass

        return Local

    first, second = define(), define()
    data = encode(first()), encode(second())
    first, second = define(), define()
    assert [type(decode(each)) for each in data] == [first, second]
    assert type(decode(data[1], {"Local": first})) is first


def test_a_class_of_a_dag_file_which_has_another_name_on_each_worker():
    modules = [ModuleType(f"unusual_prefix_{digest}_orders") for digest in ("0a", "1b")]
    exec("class Late(Exception): pass", vars(modules[0]))
    data = encode(modules[0].Late())
    exec("class Late(Exception): pass", vars(modules[1]))
    assert type(decode(data)) is modules[1].Late


def test_a_stand_in_does_not_hide_a_class_that_is_loaded_later():
    def define():
        return type("Gone", (Declined, KeyError), {"status": 410})

    data = encode(define()(None, code=1))
    gc.collect()
    back = decode(data)
    assert (type(back).__bases__, back.status, back.code) == ((Declined, KeyError), 410, 1)
    real = define()
    assert type(decode(data)) is type(decode(encode(back))) is real


def test_a_fresh_process_imports_nothing(url):
    errors = {name: caught(call, url) for name, (call, _) in CLIENTS.items()}
    errors["own"] = Declined([Size.LARGE, Order(1), Form.model_construct(age=1), with_urllib], code=1)
    program = """
import json, sys
from airflow_blocked.core.error_codec import decode
stored, imported = json.load(sys.stdin), []
sys.addaudithook(lambda event, args: event == "import" and imported.append(args[0]))
errors = {name: decode(data.encode()) for name, data in stored.items()}
assert not imported and "requests" not in sys.modules, imported
assert isinstance(errors["requests"], OSError)
for name in ("requests", "openai"):
    reply = errors[name].response
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "7")
    assert reply.json()["error"]["message"] == "no"
print(json.dumps({name: [type(error).__name__, str(error)] for name, error in errors.items()}))
"""
    stored = json.dumps({name: encode(error).decode() for name, error in errors.items()})
    done = subprocess.run([sys.executable, "-c", program], input=stored, capture_output=True, text=True)
    assert not done.stderr
    assert json.loads(done.stdout) == {name: [type(e).__name__, str(e)] for name, e in errors.items()}


def test_what_is_past_a_limit_is_left_out_whole(url):
    error = ValueError("large")
    error.rows, error.nested, error.code = list(range(10**6)), [], 7
    for _ in range(2000):
        error.nested = [error.nested]
    last = error
    for _ in range(2000):
        last.__context__ = last = KeyError("k" * 50_000 + str(id(last)))
    assert len(encode(error)) <= MAX_BYTES
    back = again(error)
    assert (back.code, type(back.rows), type(back.nested)) == (7, error_parts.Missing, error_parts.Missing)
    assert again(caught(with_requests, f"{url}/large")).response.status_code == 429


def test_encoding_never_raises():
    class Broken(Exception):
        def __str__(self):
            raise RuntimeError

    assert type(decode(encode(Broken()))) is Broken
    with pytest.raises(Unstorable, match="too large"):
        decode(encode(ValueError("x" * MAX_BYTES)))


def test_what_is_not_a_stored_error_is_refused():
    data = encode(Declined(Order(1), code=1))
    for bad in (
        b"",
        b"{}",
        data.replace(b'"format":1', b'"format":2'),
        data.replace(codec.name_of(Declined).encode(), b"threading:Thread"),
        data.replace(codec.name_of(Order).encode(), b"subprocess:Popen"),
    ):
        with pytest.raises(Unstorable):
            decode(bad)
