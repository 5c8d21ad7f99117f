"""A run that has left its record makes no new change, and one that has not needs nobody."""

from datetime import datetime
from uuid import uuid4

import pytest

from airflow_blocked import effect, step
from airflow_blocked.testing import Crash, Outage, Resume
from tests.dag_helpers.replays import ON_CALL, STOPPED, one_task, pay, throttled, upload, world


@step
def ask_model(prompt):
    return f"call-{world.call('model')}"


@effect(key="{call_id}")
def refund(call_id):
    world.call("refund", call_id)


def agent():
    refund(ask_model(f"Confidential. It is {datetime.now()}."))
    upload()


def test_a_clock_in_a_prompt_stops_the_task_before_a_second_refund(simulate):
    run = simulate(one_task(agent), Outage(upload, times=1))
    assert (run.reasons, world.got("refund")) == (STOPPED, ["call-1"])


def test_the_owner_is_told_which_argument_differed_and_never_its_value(simulate):
    run = simulate(one_task(agent, escalation=ON_CALL), Outage(upload, times=1))
    told = " ".join(each.text for each in run.messages if each.reason == "policy_guardrail")
    assert [word for word in ("ask_model", "prompt", "refund") if word not in told] == []
    assert "Confidential" not in told + run.timeline


def test_resume_accepts_the_new_path(simulate):
    run = simulate(one_task(agent), Outage(upload, times=1), Resume(after="1h"))
    assert (run.state, len(world.got("refund"))) == ("success", 2)


def test_a_path_that_was_accepted_does_not_excuse_the_next(simulate):
    run = simulate(one_task(agent), Outage(upload, times=2), Resume(after="1h"))
    assert (run.reasons, len(world.got("refund"))) == (STOPPED, 2)


def test_the_author_may_let_a_task_leave_its_record(simulate):
    run = simulate(one_task(agent, on_divergence="continue"), Outage(upload, times=1))
    assert (run.state, world.got("refund")) == ("success", ["call-1", "call-2"])


def test_a_misspelt_choice_on_divergence_fails_when_the_dag_is_parsed():
    with pytest.raises(ValueError, match="on_divergence"):
        one_task(agent, on_divergence="carry on")


@pytest.mark.parametrize("new_key", [uuid4, datetime.now], ids=["random", "clock"])
@pytest.mark.parametrize(
    "interruption",
    [Outage(upload, times=1), Outage(upload, times=1, error=500), Crash(upload), Crash(pay)],
    ids=["block", "retry", "kill", "kill_in_the_effect"],
)
def test_a_key_that_is_new_in_each_launch_pays_once(simulate, new_key, interruption):
    run = simulate(one_task(lambda: [pay(str(new_key())), upload()]), interruption)
    assert (run.reasons, len(world.got("pay"))) == (STOPPED, 1)


def test_a_branch_that_is_taken_anew_makes_no_second_change(simulate):
    def body():
        pay("by card" if world.call("launch") == 1 else "by wire")
        upload()

    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.reasons, world.got("pay")) == (STOPPED, ["by card"])


def unpaid():
    return [order for order in range(5) if order not in world.got("pay")]


def test_a_loop_over_what_is_unpaid_goes_on_after_each_block(simulate):
    world.fail("pay", throttled(), at=[2, 3, 6])
    run = simulate(one_task(lambda: [pay(order) for order in unpaid()]))
    assert (run.state, world.got("pay")) == ("success", [0, 1, 2, 3, 4])


def test_a_loop_over_what_is_unpaid_goes_on_after_a_kill_if_its_query_is_a_step(simulate):
    query = step(unpaid)
    run = simulate(one_task(lambda: [(pay(order), upload()) for order in query()]), Crash(upload, call=2))
    assert (run.state, world.got("pay")) == ("success", [0, 1, 2, 3, 4])


def test_a_clock_that_reaches_no_effect_needs_nobody(simulate):
    def body():
        ask_model(f"It is {datetime.now()}.")
        pay(1)
        upload()
        pay(2)

    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("pay")) == ("success", [1, 2])


def test_effects_that_come_in_another_order_need_nobody(simulate):
    def body():
        for order in [1, 2, 3] if world.call("launch") == 1 else [2, 1, 3]:
            pay(order)

    world.fail("pay", throttled(), at=[3])
    run = simulate(one_task(body))
    assert (run.state, world.got("pay")) == ("success", [1, 2, 3])
