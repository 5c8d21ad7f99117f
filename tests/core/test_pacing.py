from collections import Counter
from datetime import timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core import pacing

outages = st.timedeltas(timedelta(0), timedelta(hours=1))


@given(outages, outages)
def test_rechecks_slow_down_within_bounds(so_far, more):
    assert pacing.MIN_RECHECK <= pacing.recheck(so_far) <= pacing.recheck(so_far + more) <= pacing.MAX_RECHECK


@given(outages)
def test_the_authors_recheck_holds(so_far):
    assert pacing.recheck(so_far, timedelta(seconds=3)) == timedelta(seconds=3)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_throttle_backoff_grows_within_bounds(checks, roll):
    wait, following = (pacing.throttle_backoff(each, roll) for each in (checks, checks + 1))
    assert timedelta(seconds=1) <= wait <= following <= timedelta(minutes=7)


def test_waves_begin_at_once_keep_order_and_grow():
    delays = [pacing.wave_delay(position) for position in range(2000)]
    assert delays[0] == timedelta(0)
    assert delays == sorted(delays)
    *whole_waves, _ = Counter(delays).values()
    assert len(whole_waves) > 1
    assert all(earlier < later for earlier, later in pairwise(whole_waves))
