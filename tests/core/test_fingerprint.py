import copy
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core.fingerprint import fingerprint

data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(data, data)
def test_is_equal_exactly_when_the_data_is(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (fingerprint(one) == fingerprint(other)) == same
    assert fingerprint(one) == fingerprint(copy.deepcopy(one))


@given(st.dictionaries(st.text() | st.integers(), st.integers()))
def test_ignores_the_order_of_keys(mapping):
    assert fingerprint(mapping) == fingerprint(dict(reversed(mapping.items())))


@dataclass
class Order:
    amount: int


class Model(pydantic.BaseModel):
    amount: int


class Plain:
    def __init__(self, amount):
        self.amount = amount


@pytest.mark.parametrize(
    "make", [Order, Plain, Decimal, bytes, lambda n: Model(amount=n), lambda n: pydantic.SecretStr(str(n))]
)
def test_sees_inside_objects(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_takes_cycles_and_lone_surrogates():
    loop = ["\ud800"]
    loop.append(loop)
    assert fingerprint(loop) == fingerprint(copy.deepcopy(loop)) != fingerprint(loop[:1])


IN_A_PROCESS = """
import datetime, enum, functools, pathlib, threading, uuid
from airflow_blocked.core.fingerprint import fingerprint

class Client:
    def __init__(self):
        self.hosts, self.lock = {"a", "b", "c", "d"}, threading.Lock()

for value in (
    set("abcdefgh"), {frozenset("abcd"): 1}, object(), Client(), Client, lambda: 0, enum.Enum("E", "A").A,
    functools.partial(print, set("abcd")), datetime.date.min, pathlib.Path("x"), uuid.UUID(int=1), enum,
):
    print(fingerprint(value))
"""


def test_is_the_same_in_every_process():
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", IN_A_PROCESS], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other
    assert len(set(one.split())) == 12
