from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Credential


@given(st.dictionaries(st.text() | st.integers(), st.integers()))
def test_ignores_the_order_of_keys(mapping):
    assert fingerprint(mapping) == fingerprint(dict(reversed(mapping.items())))


def test_the_ledgers_keys_are_those_of_format_1():
    at = datetime(2027, 1, 1, tzinfo=timezone.utc)
    key = [None, 1.5, "é", (Credential("connection", "vendor"),), Reason.MISSING_INPUT, at, {"a": {2, 1}}]
    assert fingerprint(key) == "e237f3f42fc1bbbf0b00a9a471b141bf"


def test_refuses_what_is_not_plain():
    with pytest.raises(TypeError, match="object is not plain data"):
        fingerprint([object()])
