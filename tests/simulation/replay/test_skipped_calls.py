"""The record of a call that a later run skips does not go to an equal call at another statement."""

from datetime import timedelta

import pytest

from airflow_blocked import approve, effect, sleep, step, wait_until
from airflow_blocked.testing import Approve, Crash, Outage
from tests.dag_helpers.replays import elapsed, new_id, one_task, pay, upload, world


def minutes():
    return elapsed() // timedelta(minutes=1)


def test_a_sleep_that_is_skipped_does_not_stand_for_a_later_one(simulate):
    def body():
        if minutes() < 5:
            sleep("10m")
        pay(1)
        sleep("2h")
        return minutes()

    assert (simulate(one_task(body)).results, world.got("pay")) == ({"work": 130}, [1])


def test_the_sleeps_of_a_poll_that_has_ended_do_not_stand_for_a_later_one(simulate):
    def body():
        pay(1)
        while minutes() < 30:
            sleep("10m")
        pay(2)
        sleep("2h")
        return minutes()

    assert (simulate(one_task(body)).results, world.got("pay")) == ({"work": 150}, [1, 2])


def is_open():
    return 10 <= minutes() < 20 or minutes() >= 120


def test_a_wait_that_is_skipped_does_not_stand_for_a_later_one(simulate):
    def body():
        if minutes() < 15:
            wait_until(is_open)
        pay(1)
        sleep("1h")
        wait_until(is_open)
        return is_open()

    assert (simulate(one_task(body)).results, world.got("pay")) == ({"work": True}, [1])


def test_an_answer_that_is_skipped_does_not_stand_for_a_later_question(simulate):
    def body():
        if not world.got("pay"):
            approve("pay", subject="Pay the next order?")
            pay(1)
        upload()
        approve("pay", subject="Pay the next order?")
        pay(2)

    once = Approve()
    once.repeats = False
    run = simulate(one_task(body), once, Outage(upload, times=1))
    assert (run.state, world.got("pay")) == ("running", [1])


@pytest.mark.parametrize("event", [Outage(upload, times=2), Crash(upload)], ids=["block", "kill"])
def test_a_step_that_is_skipped_does_not_stand_for_a_later_one(simulate, event):
    @step
    def balance():
        return 100 - 10 * len(world.got("pay"))

    def body():
        if not world.got("pay"):
            balance()
            pay(1)
        upload()
        return balance()

    assert simulate(one_task(body), event).results == {"work": 90}


def test_a_half_done_item_keeps_its_own_results_when_those_before_it_are_skipped(simulate):
    @effect(key="{order}")
    def ship(order, reference):
        world.call("ship", (order, reference))

    def body():
        for order in [each for each in "abc" if each not in dict(world.got("ship"))]:
            reference = new_id()
            pay(order)
            ship(order, reference)

    assert simulate(one_task(body), Outage(ship, "1m", call=2)).state == "success"
    assert world.got("ship") == [("a", "id-1"), ("b", "id-2"), ("c", "id-3")]
