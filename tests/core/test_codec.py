import enum
from collections import OrderedDict
from dataclasses import dataclass
from datetime import timedelta, timezone
from typing import Any, NamedTuple

import pendulum
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, HttpUrl, SecretStr, ValidationError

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
    ],
)
def test_library_types_come_back(value):
    assert repr(codec.decode(codec.encode(value))) == repr(value)


def test_what_cannot_be_stored_is_named():
    loop = []
    loop.append(loop)
    for value, said in (
        ([{"a": object()}], "type object"),
        (SecretStr("x"), "SecretStr"),
        (loop, "holds itself"),
    ):
        with pytest.raises(Unstorable, match=said):
            codec.encode(value)


def test_reading_calls_nothing_that_the_data_names():
    for form in ("dataclass", "model", "enum", "url", "moment"):
        with pytest.raises(Unstorable, match="no longer"):
            codec.decode(f'{{"$": "{form}", "class": "threading:Thread", "v": []}}')
    with pytest.raises(Unstorable, match="newer airflow-blocked"):
        codec.decode('{"$": "hologram", "v": 1}')


def test_a_checkpoint_from_a_newer_format_is_refused():
    with pytest.raises(ValidationError, match="has format 2"):
        Checkpoint.model_validate({"version": 2})
