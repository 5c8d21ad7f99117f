import collections
import enum
import ipaddress
import itertools
import re
import time
from array import array
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import timedelta, timezone
from functools import partial
from pathlib import PureWindowsPath
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pendulum
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    HttpUrl,
    NameEmail,
    Secret,
    SecretBytes,
    SecretStr,
    ValidationError,
)

from airflow_blocked import Checkpoint, Unstorable
from airflow_blocked.core import codec


class Colour(enum.Enum):
    RED = 1


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclass(frozen=True, slots=True)
class Box:
    content: Any


class Model(BaseModel):
    model_config = ConfigDict(extra="allow")
    content: Any


zones = st.none() | st.timezones() | st.just(timezone(timedelta(hours=5, minutes=30)))
keys = st.one_of(st.text(st.characters()), st.just("$"), st.integers(), st.binary(), st.booleans(), st.none())
leaves = st.one_of(
    keys,
    st.floats(),
    st.decimals(),
    st.fractions(),
    st.uuids(),
    st.dates(),
    st.times(),
    st.datetimes(timezones=zones),
    st.timedeltas(),
    st.frozensets(st.integers(), max_size=1),
    st.just(Colour.RED),
)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.dictionaries(keys, inner),
        st.dictionaries(keys, inner).map(OrderedDict),
        st.lists(inner).map(deque),
        st.builds(SimpleNamespace, content=inner),
        st.builds(Pair, inner, inner),
        st.builds(Box, inner),
        st.builds(Model, content=inner, extra=inner),
    ),
    max_leaves=12,
)


@given(values)
def test_values_come_back_with_their_types(value):
    assert repr(codec.decode(codec.encode(value))).replace("no_cache", "") == repr(value).replace(
        "no_cache", ""
    )


@pytest.mark.parametrize(
    "value",
    [
        pendulum.datetime(2027, 3, 1, tz="Europe/Paris"),
        pendulum.date(2027, 3, 1),
        HttpUrl("https://example.com/a"),
        2**200,
        pendulum.duration(years=1, months=2, days=-10, hours=3, microseconds=5),
        pendulum.datetime(2027, 3, 1) - pendulum.datetime(2026, 1, 5, tz="Europe/Paris"),
        pendulum.timezone("Europe/Paris"),
        ZoneInfo("Asia/Tokyo"),
        timezone.utc,
        timezone(timedelta(hours=1), "CET"),
        time.gmtime(0),
        Counter({("a", 1): 2, "b": -1}),
        deque([1, (2,)], maxlen=2),
        range(1, 2**70, 3),
        slice(1, None),
        array("d", [1.5]),
        ChainMap({"a": 1}, {"a": 2}),
        MappingProxyType({1: 2}),
        {"a": 1}.keys(),
        {"a": [1]}.values(),
        {"a": [1]}.items(),
        re.compile(b"a+", re.IGNORECASE),
        PureWindowsPath("c:/a"),
        ipaddress.ip_address("::1"),
        ipaddress.ip_network("192.0.2.0/24"),
        ipaddress.ip_interface("192.0.2.1/24"),
        ByteSize(5),
        NameEmail("Ana", "ana@example.com"),
    ],
)
def test_library_types_come_back(value):
    back = codec.decode(codec.encode(value))
    assert (type(back), repr(back)) == (type(value), repr(value))


@pytest.mark.parametrize("secret", [SecretStr("hunter2"), SecretBytes(b"hunter2"), Secret(Box("hunter2"))])
def test_a_secret_comes_back_and_is_stored_as_bytes_which_the_ledger_encrypts(secret):
    for value in (secret, Model(content=secret)):
        data = codec.encode(value)
        assert codec.decode(data) == value
        assert b"hunter2" not in data
        assert b'"$":"bytes"' in data


@pytest.mark.parametrize(
    "factory",
    [
        list,
        int,
        Counter,
        SimpleNamespace,
        lambda: "none",
        lambda: {"count": 0, "rows": []},
        lambda: collections.defaultdict(lambda: [0.0]),
        partial(defaultdict, set),
    ],
)
def test_a_defaultdict_goes_on_making_its_defaults(factory):
    value = defaultdict(factory, {(1, 2): "a"})
    back = codec.decode(codec.encode(codec.decode(codec.encode(value))))
    assert (type(back), back) == (defaultdict, value)
    assert (type(back["new"]), back["new"]) == (type(value["new"]), value["new"])
    assert (back["new"] is back["other"]) == (value["new"] is value["other"])


def test_a_factory_that_is_none_or_a_class_stays_so():
    class Local:
        pass

    for factory in (None, dict, Local):
        assert codec.decode(codec.encode(defaultdict(factory))).default_factory is factory


def test_a_factory_that_may_vary_is_refused_and_not_called():
    ids = itertools.count()
    for factory in (lambda: next(ids), ids.__next__, lambda: time.time(), partial(next, ids)):
        with pytest.raises(Unstorable, match="Return it as a dict"):
            codec.encode(defaultdict(factory))
    assert next(ids) == 0


def test_what_cannot_be_stored_is_named():
    loop = []
    loop.append(loop)
    for value, said in (
        ([{"a": object()}], "type object"),
        (iter([]), "list_iterator"),
        (loop, "holds itself"),
    ):
        with pytest.raises(Unstorable, match=said):
            codec.encode(value)


def test_reading_calls_nothing_that_the_data_names():
    for form in ("dataclass", "model", "enum", "url", "moment", "secret", "zone", "call"):
        with pytest.raises(Unstorable, match="no longer"):
            codec.decode(f'{{"$": "{form}", "class": "threading:Thread", "v": []}}')
    with pytest.raises(Unstorable, match="newer airflow-blocked"):
        codec.decode('{"$": "hologram", "v": 1}')


def test_a_checkpoint_from_a_newer_format_is_refused():
    with pytest.raises(ValidationError, match="has format 2"):
        Checkpoint.model_validate({"version": 2})
