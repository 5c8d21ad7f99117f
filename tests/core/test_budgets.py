from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from airflow_blocked.core.budgets import Account, after_crash, after_failure, backoff
from airflow_blocked.core.protocol import Failure
from airflow_blocked.core.rules import NodeRules, PlanRules
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

small = st.integers(0, 4)
rolls = st.floats(0, 1)
spans = st.integers(1, 3600).map(lambda seconds: timedelta(seconds=seconds))
fail_or_block = st.sampled_from(["fail", "block"])
blocking = st.sampled_from([reason for reason in Reason if reason is not Reason.NON_RETRYABLE_ERROR])
failures = st.builds(
    Failure,
    message=st.just("boom"),
    verdict=st.builds(
        Verdict,
        reason=st.none() | st.sampled_from(Reason),
        retry_after=st.none() | spans,
        may_hide_write=st.booleans(),
    ),
    raised=st.booleans(),
)
#: ``None`` is a crash in the body.
histories = st.lists(st.tuples(st.none() | failures, st.booleans()), max_size=12)


def nodes(**fixed):
    free = {
        "attempts": st.integers(1, 4),
        "delays": st.lists(spans, max_size=3).map(tuple),
        "jitter": rolls,
        "crashes": small,
        "on_fatal": fail_or_block,
        "adopted": st.booleans(),
    }
    return st.builds(NodeRules, **{**free, **{name: st.just(value) for name, value in fixed.items()}})


def accounts(spent=small, **fixed):
    plans = st.builds(PlanRules, retry_budget=st.none() | small, on_exhausted=fail_or_block)
    return st.builds(Account, nodes(**fixed), plans, retries=spent, plan_retries=spent, heard=st.booleans())


def play(account, history):
    """The books at the end, and how often the body ran with no person's say-so."""
    runs = 1
    for failure, at_fault in history:
        if failure is None:
            decision = after_crash(account, in_body=True)
        else:
            decision = after_failure(account, failure, at_fault=at_fault, roll=0.5)
        if decision.action in ("fail", "hold"):
            break
        runs += 1
        if decision.pays == "retry":
            account = replace(account, retries=account.retries + 1, plan_retries=account.plan_retries + 1)
        elif decision.pays == "crash":
            account = replace(account, crashes=account.crashes + 1)
    return account, runs


@given(accounts(spent=st.just(0)), histories)
def test_no_budget_is_ever_overspent(account, history):
    account, _ = play(account, history)
    assert account.retries < account.node.attempts
    assert account.crashes <= account.node.crashes
    assert account.plan.retry_budget is None or account.plan_retries <= account.plan.retry_budget


@given(accounts(spent=st.just(0), adopted=True), histories)
def test_an_adopted_body_runs_no_more_often_than_airflow_would_run_it(account, history):
    assert play(account, history)[1] <= account.node.attempts


@given(accounts(adopted=False), blocking)
def test_a_block_is_free_even_with_no_budget_left(account, reason):
    decision = after_failure(account, Failure("down", Verdict(reason)), at_fault=False, roll=0)
    assert (decision.action, decision.pays) == ("wait", None)


@given(accounts(adopted=True, attempts=1), failures, st.booleans())
def test_adoption_silences_no_alert(account, failure, at_fault):
    assert after_failure(replace(account, heard=False), failure, at_fault=at_fault, roll=0).action == "fail"


@given(accounts(), failures)
def test_what_the_author_made_final_fails(account, failure):
    assert after_failure(account, replace(failure, final=True), at_fault=False, roll=0).action == "fail"


@given(accounts(adopted=False))
def test_a_fatal_error_is_never_retried(account):
    failure = Failure("400", Verdict(Reason.NON_RETRYABLE_ERROR))
    expected = "hold" if account.node.on_fatal == "block" else "fail"
    assert after_failure(account, failure, at_fault=False, roll=0).action == expected


@given(accounts(adopted=False), st.booleans())
def test_a_crash_is_paid_from_crashes_alone(account, in_body):
    assert after_crash(account, in_body=in_body).pays == "crash"


@given(nodes(exempt=True, attempts=2))
def test_a_teardown_retries_when_the_plan_has_nothing_left(node):
    account = Account(node, PlanRules(retry_budget=0))
    assert after_failure(account, Failure("boom"), at_fault=False, roll=0).action == "retry"


@given(nodes(attempts=2), spans, rolls)
def test_a_retry_waits_at_least_as_long_as_the_server_asked(node, hint, roll):
    failure = Failure("500", Verdict(retry_after=hint))
    delay = after_failure(Account(node, PlanRules()), failure, at_fault=False, roll=roll).delay
    assert delay >= hint if node.delays else delay is None


@given(nodes().filter(lambda node: node.delays), st.integers(0, 100), rolls)
def test_backoff_repeats_the_last_delay_within_its_jitter(node, retries, roll):
    base = (*node.delays, *[node.delays[-1]] * 100)[retries]
    assert abs(backoff(node, retries, roll) - base) <= base * node.jitter + timedelta(microseconds=1)
