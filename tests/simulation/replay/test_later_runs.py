"""A third run must be as right as the second, though the second stopped early or skipped some work."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from airflow.sdk import DAG, task

from airflow_blocked import Blocked, Retry, effect, restore, save, step
from tests.dag_helpers.replays import http_error, new_id, one_task, pay, throttled, world

RETRY = Retry(attempts=6, delays="20s")


@effect(key="{order}")
def charge(order):
    world.call("charge", order)


@effect(key="{order}", reconcile=lambda order: order in world.got("invoice"))
def invoice(order):
    world.call("invoice", order)
    world.call("reply")


@step
def poll():
    return "done" if world.call("poll") > 8 else "pending"


def charge_or_invoice():
    try:
        charge(1)
    except OSError:
        invoice(1)


def test_a_refusal_stays_replaced_by_an_effect_in_doubt(simulate):
    world.fail("charge", throttled())
    world.fail("reply", http_error(503))
    assert simulate(one_task(charge_or_invoice, retry=RETRY)).state == "success"
    assert (world.got("charge"), world.got("invoice")) == ([], [1])


def test_a_refusal_stays_replaced_when_a_later_run_stops_before_its_replacement(simulate):
    def body():
        try:
            charge(1)
        except OSError:
            world.call("between")
            invoice(1)
        world.call("after")

    world.fail("charge", throttled())
    world.fail("after", throttled())
    world.fail("between", throttled(), at=[2])
    assert simulate(one_task(body)).state == "success"
    assert (world.got("charge"), world.got("invoice")) == ([], [1])


def test_a_cursor_does_not_pass_a_doubt_that_was_swallowed(simulate):
    def body():
        done = restore("done", [])
        for order in range(len(done), 2):
            try:
                invoice(order)
                done.append("sent")
            except OSError:
                done.append("not sent")
            save("done", done)
        return done

    world.fail("reply", http_error(503))
    assert simulate(one_task(body, retry=RETRY)).results == {"work": ["sent", "sent"]}


def test_an_id_that_went_into_skipped_rounds_is_not_refreshed(simulate):
    def body():
        batch = new_id()
        for page in range(restore("page", 0), 2):
            pay(f"{batch}/{page}")
            save("page", page + 1)
        if poll() != "done":
            raise Blocked("missing_input", "Not yet.")
        return batch

    assert simulate(one_task(body)).results == {"work": "id-1"}


def test_a_listing_that_a_cursor_loop_waits_on_is_refreshed(simulate):
    listing = step(lambda: list(range(world.call("listing"))))

    def body():
        files = listing()
        for index in range(restore("next", 0), len(files)):
            pay(files[index])
            save("next", index + 1)
        if len(files) < 3:
            raise Blocked("missing_input", "More files are to come.")

    assert (simulate(one_task(body)).state, world.got("pay")) == ("success", [0, 1, 2])


def test_an_equal_call_after_a_loop_gets_no_result_of_an_item_that_is_gone(simulate):
    def body():
        for order in [each for each in (1, 2) if each not in world.got("charge")]:
            new_id()
            charge(order)
        closing = new_id()
        world.call("after")
        return closing

    world.fail("after", throttled())
    assert simulate(one_task(body)).results == {"work": "id-3"}


class Batch:
    def __init__(self):
        self.number, self.sent, self.totals = None, [], {}

    @effect(key="batch")
    def open(self):
        self.number = world.call("open")

    @effect(key="{order}")
    def send(self, order):
        world.call("send", (self.number, order))
        self.sent.append(order)
        self.totals[order] = 10 * order


@pytest.mark.parametrize("refused", [1, 2, 3])
def test_a_replay_makes_the_changes_that_an_effect_made_to_its_object(simulate, refused):
    def body():
        (batch := Batch()).open()
        for order in (1, 2, 3):
            batch.send(order)
        return [batch.sent, sum(batch.totals.values())]

    world.fail("send", throttled(), at=[refused])
    assert simulate(one_task(body)).results == {"work": [[1, 2, 3], 60]}
    assert world.got("send") == [(1, 1), (1, 2), (1, 3)]


def test_airflows_own_objects_keep_no_step_from_being_remembered(simulate):
    @step
    def total(numbers, context):
        return world.call("total") and sum(numbers)

    def body(numbers, **context):
        result = total(numbers, context)
        world.call("after")
        return result

    with DAG("mapped") as dag:
        task.blockable(body, task_id="work")(task(lambda n: n, task_id="each").expand(n=[1, 2]))
    world.fail("after", throttled())
    run = simulate(dag)
    assert (run.results["work"], run.calls["total"]) == (3, 1)


def test_threads_and_event_loops_are_left_as_they_were(simulate):
    def methods():
        loop = asyncio.BaseEventLoop
        return threading.Thread.start, ThreadPoolExecutor.submit, loop.create_task, loop.run_until_complete

    def body():
        with suppress(OSError):
            charge(1)
        world.call("after")

    before = methods()
    world.fail("after", throttled())
    assert (simulate(one_task(body)).state, methods()) == ("success", before)


def test_a_refusal_that_is_tried_again_does_not_excuse_a_fresh_result_later_on(simulate):
    @step
    def method(order):
        return "card" if world.call(f"method {order}") == 1 else "invoice"

    def body():
        for order in range(2):
            with suppress(OSError):
                (charge if method(order) == "card" else invoice)(order)
        world.call("after")

    world.fail("charge", throttled())
    world.fail("after", ValueError("A bug that passes."))
    assert simulate(one_task(body, retry=RETRY)).state == "success"
    assert (world.got("charge"), world.got("invoice")) == ([1, 0], [])
