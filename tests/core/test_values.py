from datetime import timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from airflow_blocked import Retry
from airflow_blocked.core import values

amounts = st.integers(0, 99)
anything = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.timedeltas()
    | st.text()
    | st.text("0123456789.smhd/ -", max_size=8)
)


@given(amounts, amounts, amounts, amounts, st.sampled_from(["", " "]))
def test_every_spelling_of_a_duration_agrees(days, hours, minutes, seconds, gap):
    length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    text = gap.join([f"{days}d", f"{hours}h", f"{minutes}m", f"{seconds}s"])
    for spelling in (length, text, length.total_seconds(), str(length.total_seconds())):
        assert values.duration("sla", spelling, allow_zero=True) == length


@pytest.mark.parametrize("read", [values.duration, values.interval_of_rate])
@given(value=anything)
@example(value=10**400)
@example(value=1e-9)
def test_any_value_is_read_as_a_bounded_time_or_refused_by_name(read, value):
    try:
        result = read("setting", value)
    except ValueError as error:
        result = str(error)
    if isinstance(result, str):
        assert result.startswith(f"setting={value!r} ")
    else:
        assert timedelta(0) < result <= values.MAX_DURATION


@given(st.integers(1, 1000), st.integers(1, 60), st.sampled_from([("s", 1), ("min", 60), ("hour", 3600)]))
def test_a_rate_is_its_period_over_its_count(count, periods, unit):
    name, seconds = unit
    interval = values.interval_of_rate("rate", f"{count}/{periods}{name}")
    assert interval.total_seconds() == pytest.approx(periods * seconds / count, abs=1e-6)


@given(st.integers(1, 60), st.integers(1, 10), st.integers(60, 3600), st.integers(2, 30))
def test_exponential_delays_grow_to_the_cap(initial, factor, cap, attempts):
    delays = Retry.exponential(initial, factor, cap, attempts=attempts).delays
    for retry in range(attempts - 1):
        assert delays[min(retry, len(delays) - 1)].total_seconds() == min(initial * factor**retry, cap)
