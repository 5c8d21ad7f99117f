"""Retry hints."""

from datetime import timedelta

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_blocked.classify.hints import retry_hint
from airflow_blocked.core.verdict import MAX_RETRY_HINT

DAY = MAX_RETRY_HINT.total_seconds()
EPOCH = 1893456000  # The value of the "now" fixture.
OPENAI = {"x-ratelimit-reset-requests": "6m0s", "x-ratelimit-reset-tokens": "1.5s"}


@pytest.fixture
def hint(judge, reply):
    def hint(headers, status=429):
        wait = judge(requests.get(reply(status, headers)).raise_for_status).retry_after
        return None if wait is None else wait.total_seconds()

    return hint


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "Tue, 01 Jan 2030 00:02:00 GMT"}, 120),
        ({"Retry-After": "Tuesday, 01-Jan-30 00:02:00 GMT"}, 120),
        ({"Retry-After": "Tue Jan  1 00:02:00 2030"}, 120),
        ({"Retry-After": "9" * 400}, DAY),
        ({"Retry-After": EPOCH - 5}, DAY),
        ({"Retry-After": "Fri, 31 Dec 9999 23:59:59 GMT"}, DAY),
        ({"retry-after-ms": 250, "Retry-After": 1}, 0.25),
        ({"retry-after-ms": "soon", "Retry-After": 1}, 1),
        ({"x-ms-retry-after-ms": 250}, 0.25),
        ({"Retry-After": 5, "X-RateLimit-Reset": 30}, 5),
        ({"X-RateLimit-Reset": 30}, 30),
        ({"X-RateLimit-Reset": EPOCH + 30}, 30),
        ({"X-RateLimit-Reset": (EPOCH + 30) * 1000}, 30),
        ({"X-RateLimit-Reset": "2030-01-01T00:00:30Z"}, 30),
        ({"X-RateLimit-Reset": EPOCH - 30}, None),
        ({"X-RateLimit-Reset": 3000, "X-RateLimit-Remaining": 12}, None),
        ({"RateLimit-Reset": 30}, 30),
        (OPENAI, 360),
        (OPENAI | {"x-ratelimit-remaining-requests": 9, "x-ratelimit-remaining-tokens": 40}, 1.5),
        (OPENAI | {"x-ratelimit-remaining-requests": 0, "x-ratelimit-remaining-tokens": 40}, 360),
        ({"x-ratelimit-reset-tokens": "20ms"}, 0.02),
    ],
)
def test_forms(hint, headers, seconds):
    assert hint(headers) == seconds


@pytest.mark.parametrize(
    "value", ["0", "-5", "-5s", "nan", "1e-12", "", "soon", "Mon, 31 Dec 2029 00:00:00 GMT"]
)
def test_useless_hint_is_dropped(hint, value):
    assert hint({"Retry-After": value}) is None


def test_reset_time_counts_only_for_a_rate_limit(hint):
    assert hint({"X-RateLimit-Reset": 30, **OPENAI}, status=503) is None


NAMES = ["retry-after", "retry-after-ms", "x-ratelimit-reset", "x-ratelimit-remaining", *OPENAI]
VALUES = st.one_of(
    st.text(),
    st.floats().map(str),
    st.integers().map(str),
    st.datetimes().map(str),
    st.from_regex(r"([0-9]{1,40}(\.[0-9]+)?(ms|s|m|h))+", fullmatch=True),
    st.from_regex(r"Tue, [0-9]{1,3} Jan [0-9]{1,24} [0-9]{2}:00:00 (GMT|[+-][0-9]{1,24})", fullmatch=True),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(headers=st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3))
def test_any_hint_is_within_bounds(now, headers):
    wait = retry_hint(headers, now, rate_limited=True)
    assert wait is None or timedelta(0) < wait <= MAX_RETRY_HINT
