"""A body that stops on remembered results gets to see fresh ones, and pays for no more than it must."""

import asyncio
from datetime import timedelta

import pytest

from airflow_blocked import Blocked, Retry, effect, spend, step
from airflow_blocked.testing import Outage
from tests.dag_helpers.replays import STOPPED, elapsed, http_error, new_id, one_task, pay, upload, world

#: The launch from which the slow job is done, and how many more it may take to see that.
DONE_AT, A_FEW = 3, 8


def state_of(job):
    return "done" if job == "quick" or world.attempts["launch"] >= DONE_AT else "pending"


@step
def poll(job):
    return state_of(job)


@step
async def poll_async(job):
    return state_of(job)


@step
def log(text):
    world.call("log", text)


@effect(key="waiting")
def tell_the_customer():
    world.call("notice")


def two_polls():
    return [poll("slow"), poll("quick")]


def gathered_polls():
    async def both():
        return await asyncio.gather(poll_async("slow"), poll_async("quick"))

    return asyncio.run(both())


def a_poll_and_a_logging_step():
    state = poll("slow")
    log(f"The job is {state}.")
    return [state]


def a_poll_and_a_notice():
    if (state := poll("slow")) == "pending":
        tell_the_customer()
    return [state]


def a_poll_within_a_step():
    return step(lambda: [poll("slow"), poll("quick")])()


def waiting_on(look):
    def body():
        world.call("launch")
        pay(new_id())
        if "pending" in look():
            raise Blocked("missing_input", "A job is pending.")
        pay("the rest")

    return one_task(body, max_blocked="30m")


@pytest.mark.parametrize(
    "look", [two_polls, gathered_polls, a_poll_and_a_logging_step, a_poll_and_a_notice, a_poll_within_a_step]
)
def test_a_body_that_blocks_on_its_polls_sees_them_change(simulate, look):
    run = simulate(waiting_on(look))
    assert (run.state, world.got("pay")) == ("success", ["id-1", "the rest"])
    assert run.calls["work"] <= DONE_AT + A_FEW
    assert len(world.got("notice")) == (look is a_poll_and_a_notice)


def test_a_poll_that_many_steps_follow_is_refreshed_in_the_end(simulate):
    def look():
        return [poll("slow"), *(log(number) for number in range(10))]

    run = simulate(waiting_on(look))
    assert (run.state, world.got("pay")) == ("success", ["id-1", "the rest"])


def test_a_body_that_fails_on_a_remembered_result_sees_a_fresh_one(simulate):
    def body():
        world.call("launch")
        if "pending" in two_polls():
            raise ValueError("The export is not whole.")

    assert simulate(one_task(body, retry=Retry(attempts=DONE_AT + A_FEW, delays="1m"))).state == "success"


def wait_for_an_hour():
    if elapsed() < timedelta(hours=1):
        raise Blocked("missing_input", "The file has not come.")


def test_a_step_that_costs_money_is_not_paid_again_for_a_wait(simulate):
    @step
    def draft():
        spend(usd=1)

    run = simulate(one_task(lambda: [draft(), wait_for_an_hour()]))
    assert (run.state, run.calls["draft"]) == ("success", 1)


def test_a_long_wait_does_not_give_an_effect_a_new_key(simulate):
    def body():
        pay(reference := new_id())
        wait_for_an_hour()
        pay(f"fee for {reference}")

    run = simulate(one_task(body))
    assert (run.state, world.got("pay")) == ("success", ["id-1", "fee for id-1"])


def test_a_long_wait_does_not_give_an_effect_new_input(simulate):
    @effect(key="{order}")
    def label(order, text):
        world.call("label", text)

    def body():
        label(7, text := new_id())
        wait_for_an_hour()
        return text

    run = simulate(one_task(body))
    assert (run.results, world.got("label")) == ({"work": "id-1"}, ["id-1"])


def test_an_outage_refreshes_no_step(simulate):
    run = simulate(one_task(lambda: [new_id(), upload()][0]), Outage(upload, "2h"))
    assert (run.results, run.calls["new_id"]) == ({"work": "id-1"}, 1)


@step
def login():
    """The token is the time at which it expires."""
    return elapsed() + timedelta(hours=1)


def request(token):
    if elapsed() >= token:
        raise http_error(401)


@step
def export(token):
    request(token)


@effect(key="export")
def publish(token):
    request(token)


@pytest.mark.parametrize("use", [export, publish], ids=["step", "effect"])
@pytest.mark.parametrize("steps_between", [0, 3])
def test_a_token_that_expires_during_an_outage_is_fetched_anew(simulate, use, steps_between):
    def body():
        token = login()
        for number in range(steps_between):
            log(number)
        use(token)

    run = simulate(one_task(body), Outage(use, "2h"), stop_after="4h")
    assert (run.state, run.completed[use.__name__]) == ("success", 1)


def test_a_new_token_does_not_repeat_the_effects_that_ignore_it(simulate):
    @effect(key="{order}", ignore=["token"])
    def ship(order, token):
        request(token)
        world.call("ship", order)

    def body():
        token = login()
        ship(1, token)
        upload()
        ship(2, token)

    run = simulate(one_task(body), Outage(upload, "2h"), stop_after="4h")
    assert (run.state, world.got("ship")) == ("success", [1, 2])


def test_a_login_that_is_always_refused_is_left_to_a_person(simulate):
    run = simulate(one_task(lambda: export(login())), Outage(export, error=401))
    assert run.reasons == {"work": "credential_or_permission_missing"}
    assert run.calls["login"] <= A_FEW


@pytest.mark.parametrize(("wait", "expected"), [("10m", 1), ("2h", 2)])
def test_a_result_is_good_only_for_its_time_to_live(simulate, wait, expected):
    @step(ttl="1h")
    def rate():
        return world.call("rate")

    outage = Outage(upload, times=1, error=429, retry_after=wait)
    assert simulate(one_task(lambda: [rate(), upload()][0]), outage).results == {"work": expected}


def test_a_result_that_has_expired_does_not_repeat_the_effect_that_was_made_from_it(simulate):
    @step(ttl="1h")
    def reference():
        return world.call("reference")

    outage = Outage(upload, times=1, error=429, retry_after="2h")
    run = simulate(one_task(lambda: [pay(reference()), upload()]), outage)
    assert world.got("pay") == [1]
    assert run.state == "success" or run.reasons == STOPPED
