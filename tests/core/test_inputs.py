"""What tells one input of a step or an effect from another."""

import collections
import copy
import functools
import io
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal

import boto3
import httpx
import openai
import pandas
import pydantic
import pytest
import requests
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core import codec
from airflow_blocked.core.replay.inputs import TooDeep, read

data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | st.binary(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


def typed(value):
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return type(value), [typed(item) for item in value] if isinstance(value, list | tuple) else value


@given(data, data)
def test_is_equal_exactly_when_the_data_and_its_types_are(one, other):
    assert (read(one) == read(other)) == (typed(one) == typed(other))


@given(data)
def test_a_replayed_result_reads_as_the_live_one_did(value):
    shared = [value, value]
    assert read(shared) == read(codec.decode(codec.encode(shared)))


@given(st.dictionaries(st.text() | st.integers(), st.integers()))
def test_ignores_the_order_of_keys(mapping):
    assert read(mapping) == read(dict(reversed(mapping.items())))


@dataclass
class Order:
    amount: object


class Model(pydantic.BaseModel):
    amount: int


class Plain:
    def __init__(self, amount):
        self.amounts, self.lock = [amount], threading.Lock()

    def close(self): ...


class Slotted:
    __slots__ = ("amount",)

    def __init__(self, amount):
        self.amount = amount


class Tagged(list):
    def __init__(self, tag):
        self.tag = tag


def sqlite_row(amount):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute("select ? as amount", (amount,)).fetchone()


def sqlalchemy_row(amount):
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        return connection.execute(sqlalchemy.text("select :n as amount"), {"n": amount}).one()


def closing_over(amount):
    return lambda: amount


def s3(**settings):
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake", "region_name": "us-east-1"}
    return boto3.Session(**{**keys, **settings})


@pytest.mark.parametrize(
    "make",
    [
        *(
            Order,
            Plain,
            Slotted,
            Tagged,
            Decimal,
            bytes,
            range,
            float,
            sqlite_row,
            sqlalchemy_row,
            closing_over,
        ),
        lambda n: Model(amount=n),
        lambda n: pydantic.SecretStr(str(n)),
        lambda n: collections.deque([n]),
        lambda n: collections.Counter({"a": n}),
        lambda n: {"a": n}.items(),
        lambda n: io.StringIO(str(n)),
        lambda n: datetime(2027, 1, n, tzinfo=timezone.utc),
        lambda n: functools.partial(print, n),
        lambda n: Plain(n).close,
        lambda n: 10**5000 + n,
        lambda n: pandas.Series([1], index=[n]),
        lambda n: pandas.DataFrame({"a": [*range(500), n, *range(500)], "b": "text"}),
        lambda n: httpx.Response(200, content=bytes(n)),
        lambda n: httpx.Client(base_url=f"http://127.0.0.{n}"),
        lambda n: openai.OpenAI(base_url=f"http://127.0.0.{n}", api_key="fake"),
        lambda n: s3().client("s3", endpoint_url=f"http://127.0.0.{n}"),
        lambda n: s3().resource("s3", endpoint_url="http://127.0.0.1").Bucket(f"bucket-{n}"),
        lambda n: sqlalchemy.create_engine(f"sqlite:///{n}.db"),
    ],
)
def test_sees_inside_objects(make):
    one, same, other = read(make(1)), read(make(1)), read(make(2))
    assert one.text == same.text != other.text
    assert not one.unreadable


class Api:
    def __init__(self, token):
        self.url, self.token = "http://127.0.0.1", token


def session_with(token):
    session = requests.Session()
    session.headers["Authorization"] = token
    return session


@pytest.mark.parametrize(
    "make",
    [
        Api,
        session_with,
        lambda token: httpx.Client(base_url="http://127.0.0.1", headers={"X-Tenant": token}),
        lambda token: httpx.Client(base_url="http://127.0.0.1", auth=("user", token)),
        lambda token: openai.OpenAI(base_url="http://127.0.0.1", api_key=token),
        lambda token: s3(aws_access_key_id=token).client("s3", endpoint_url="http://127.0.0.1"),
    ],
)
def test_credentials_tell_clients_apart_only_within_a_launch(make):
    clients = make("one"), make("other")
    one, other = map(read, clients)
    assert one.text == other.text
    assert one != other


@pytest.mark.parametrize("make", [lambda url: httpx.Client(base_url=url), lambda url: requests.Session()])
def test_to_use_a_client_does_not_change_it(service, make):
    before = read(client := make(service.url))
    client.get(service.url)
    assert read(client)[:2] == before[:2]


def test_names_what_cannot_be_read(tmp_path):
    with (tmp_path / "file").open("w") as file:
        cursor = sqlite3.connect(":memory:").cursor()
        for value in (file, (n for n in [1]), iter([1]), itertools.count(), object(), cursor):
            assert read({"deep": [Order(value)]}).unreadable == (value,)


def test_takes_cycles_and_lone_surrogates():
    loop = ["\ud800"]
    loop.append(loop)
    assert read(loop) == read(copy.deepcopy(loop)) != read(loop[:1])


def test_reads_each_object_once():
    reads = collections.Counter()
    doubled = []
    for _ in range(60):
        doubled = [doubled, doubled]
    members = [Order(None) for _ in range(14)]
    for member in members:
        member.amount = [*members, doubled]
    assert not read(members, lambda value: reads.update([id(value)])).unreadable
    assert set(reads.values()) == {1}


def test_refuses_what_is_nested_too_deep():
    with pytest.raises(TooDeep):
        read(functools.reduce(lambda inner, _: [inner], range(600), []))


IN_A_PROCESS = """
import datetime, enum, functools, pathlib, threading, uuid
from airflow_blocked.core.replay.inputs import read

class Client:
    def __init__(self):
        self.hosts, self.lock = {"a", "b", "c", "d"}, threading.Lock()

for value in (
    set("abcdefgh"), {frozenset("abcd"): 1}, object(), Client(), Client, lambda x: x in {"a", "b", "c"},
    enum.Enum("E", "A").A, functools.partial(print, set("abcd")), datetime.date.min, pathlib.Path("x"),
    uuid.UUID(int=1), enum,
):
    print(read(value).text)
"""


def test_is_the_same_in_every_process():
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", IN_A_PROCESS], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other
    assert len(set(one.splitlines())) == 12
