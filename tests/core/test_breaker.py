from datetime import datetime, timedelta, timezone
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core import breaker, pacing
from airflow_blocked.core.breaker import Health
from airflow_blocked.core.rules import Limits, strictest

START = datetime(2030, 1, 1, tzinfo=timezone.utc)
spans = st.integers(1, 120).map(lambda seconds: timedelta(seconds=seconds))
moments = st.lists(st.integers(0, 600), max_size=40).map(
    lambda seconds: [START + timedelta(seconds=each) for each in sorted(seconds)]
)
limits = st.builds(
    Limits,
    threshold=st.integers(1, 5),
    recheck=st.none() | spans,
    interval=st.none() | spans,
    concurrency=st.none() | st.integers(1, 5),
)


def after_errors(count, limits):
    health = Health()
    for _ in range(count):
        health = breaker.failed(health, limits, START)
    return health


def starts(health, limits, arrivals, forced=False):
    admitted = []
    for now in arrivals:
        if not breaker.obstacle(health, limits, now, holders=0, forced=forced):
            admitted.append(breaker.earliest_start(health, limits, now))
            health = breaker.admitted(health, limits, admitted[-1])
    return admitted


@given(limits, st.integers(0, 8))
def test_opens_at_the_threshold(limits, errors):
    assert after_errors(errors, limits).is_open == (errors >= limits.threshold)


@given(limits, moments)
def test_admits_one_canary_for_each_recheck(limits, arrivals):
    canaries = starts(after_errors(limits.threshold, limits), limits, arrivals)
    gap = limits.recheck or pacing.MIN_RECHECK
    assert all(later - earlier >= gap for earlier, later in pairwise([START, *canaries]))


@given(limits)
def test_a_canarys_success_closes_it(limits):
    health = after_errors(limits.threshold, limits)
    at = health.canary_at
    assert breaker.obstacle(health, limits, at, holders=0, forced=False) is None
    assert breaker.served(health, at, at) == Health(served_at=at)


@given(limits, spans)
def test_a_task_that_began_long_before_the_outage_does_not_close_it(limits, earlier):
    health = after_errors(limits.threshold, limits)
    assert breaker.served(health, START - pacing.MIN_RECHECK - earlier, START).is_open


@given(st.lists(spans, min_size=1), moments)
def test_the_longest_cool_down_holds_for_everyone(delays, arrivals):
    health = Health()
    for delay in delays:
        health = breaker.cooled(health, START + delay)
    assert starts(health, Limits(), arrivals) == [at for at in arrivals if at >= START + max(delays)]


@given(spans, moments, st.booleans())
def test_starts_keep_to_the_rate_even_when_forced(interval, arrivals, forced):
    admitted = starts(Health(), Limits(interval=interval), arrivals, forced)
    assert admitted[:1] == arrivals[:1]
    assert all(later - earlier >= interval for earlier, later in pairwise(admitted))


@given(spans, st.lists(st.integers(0, 250), min_size=1, max_size=40))
def test_the_time_that_it_takes_to_ask_does_not_lower_the_rate(interval, latencies):
    turns = [START + interval * place for place in range(len(latencies))]
    arrivals = [
        turn - pacing.RATE_LEAD + timedelta(milliseconds=latency)
        for turn, latency in zip(turns, latencies, strict=True)
    ]
    assert starts(Health(next_start=START), Limits(interval=interval), arrivals) == turns


@given(st.integers(1, 30), st.integers(1, 8))
def test_starts_go_singly_only_where_the_last_rate_limit_came(served, refused):
    health = Health(starts=served + refused)
    for _ in range(refused):
        health = breaker.throttled(health)
    tick = timedelta(milliseconds=100)
    admitted = starts(health, Limits(), [START + tick * n for n in range(100)])
    gaps = [later - earlier for earlier, later in pairwise(admitted)]
    wary = [place for place, gap in enumerate(gaps) if gap > tick]
    assert wary == list(range(served, served + pacing.WARY_STARTS))


@given(st.integers(1, 5), st.integers(0, 6), st.booleans())
def test_concurrency_holds_even_when_forced(places, holders, forced):
    found = breaker.obstacle(Health(), Limits(concurrency=places), START, holders=holders, forced=forced)
    assert found == ("full" if holders >= places else None)


@given(spans, st.integers(2, 20))
def test_waiters_are_given_separate_turns(interval, waiters):
    health, turns = Health(), []
    for _ in range(waiters):
        health, turn = breaker.book_turn(health, interval, START)
        turns.append(turn)
    assert turns == [START + interval * place for place in range(waiters)]


@given(spans)
def test_a_task_is_to_blame_only_if_others_were_served_since_its_error(span):
    assert breaker.clears_of_blame(Health(served_at=START + span), START)
    assert not breaker.clears_of_blame(Health(served_at=START - span), START)
    assert not breaker.clears_of_blame(Health(served_at=START + span, canary_at=START), START)


@given(st.lists(limits, min_size=1, max_size=4))
def test_the_strictest_settings_hold(declared):
    merged = strictest(declared)
    assert merged == strictest(reversed(declared))
    for each in declared:
        assert merged.threshold <= each.threshold
        assert each.recheck is None or merged.recheck >= each.recheck
        assert each.interval is None or merged.interval >= each.interval
        assert each.concurrency is None or merged.concurrency <= each.concurrency
