"""An error that the body caught is part of its record, and a doubt cannot be caught."""

from contextlib import suppress
from urllib.error import HTTPError

import httpx
import pytest
import requests

from airflow_blocked import Plan, Retry, effect, step
from airflow_blocked.testing import Crash, Outage, Settle
from tests.dag_helpers.replays import STOPPED, http_error, one_task, pay, throttled, upload, world


@effect(key="{order}")
def charge_card(order):
    world.call("card", order)


@effect(key="{order}")
def send_invoice(order):
    world.call("invoice", order)


def collect(order=7):
    try:
        charge_card(order)
    except (HTTPError, ConnectionError):
        send_invoice(order)


@pytest.mark.parametrize("refusal", [400, 402, 429, None], ids=lambda status: str(status or "no_connection"))
def test_a_card_is_not_charged_after_an_invoice_was_sent_in_its_place(simulate, refusal):
    world.fail("card", http_error(refusal) if refusal else ConnectionRefusedError())
    run = simulate(one_task(lambda: [collect(), upload()]), Outage(upload, times=2))
    assert (run.state, world.got("invoice"), world.got("card")) == ("success", [7], [])


def test_a_caught_refusal_outlasts_a_kill(simulate):
    world.fail("card", http_error(402))
    run = simulate(one_task(lambda: [collect(), upload()]), Crash(upload))
    assert (run.state, world.got("invoice"), world.got("card")) == ("success", [7], [])


def test_each_round_of_a_loop_keeps_the_branch_that_it_took(simulate):
    world.fail("card", http_error(402), at=[2])
    run = simulate(one_task(lambda: [*map(collect, range(3)), upload()]), Outage(upload, times=1))
    assert (run.state, world.got("card"), world.got("invoice")) == ("success", [0, 2], [1])


def test_a_refusal_is_tried_again_if_its_fallback_was_refused_too(simulate):
    world.fail("card", throttled())
    world.fail("invoice", throttled())
    run = simulate(one_task(collect))
    assert (run.state, world.got("card"), world.got("invoice")) == ("success", [7], [])


def test_a_body_that_gives_up_after_its_own_tries_makes_the_effect_later(simulate):
    def body():
        pay(1)
        for _ in range(2):
            with suppress(HTTPError):
                return pay(2)
        return pay(2)

    world.fail("pay", throttled(), at=[2, 3, 4])
    run = simulate(one_task(body))
    assert (run.results, world.got("pay")) == ({"work": "receipt 2"}, [1, 2])


def test_a_conversation_that_fell_back_on_another_model_is_not_held_again(simulate):
    @step
    def ask(model, history):
        world.call(model)
        return f"call-{world.call('turn', model)}"

    @effect(key="{call_id}")
    def refund(call_id):
        world.call("refund", call_id)

    def body():
        history = ()
        for _ in range(3):
            try:
                history += (ask("best", history),)
            except HTTPError:
                history += (ask("backup", history),)
        refund(history[-1])
        upload()

    world.fail("best", http_error(529))
    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("refund")) == ("success", ["call-3"])
    assert world.got("turn") == ["backup", "best", "best"]


def test_a_call_that_failed_keeps_its_place_among_equal_ones(simulate):
    @step
    def take():
        return world.call("take")

    def body():
        taken = []
        for _ in range(3):
            try:
                taken.append(take())
            except LookupError:
                taken.append(None)
        pay(str(taken))
        upload()
        return taken

    world.fail("take", LookupError("The queue is empty."), at=[2])
    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.results, world.got("pay")) == ({"work": [1, None, 2]}, ["[1, None, 2]"])


class Declined(Exception):
    def __init__(self, code, advice):
        super().__init__(code, advice)
        self.code = code


def httpx_error():
    request = httpx.Request("POST", "http://vendor.invalid")
    response = httpx.Response(402, headers={"X-Why": "funds"}, content=b"no funds", request=request)
    return httpx.HTTPStatusError("Declined.", request=request, response=response)


def requests_error():
    response = requests.Response()
    response.status_code, response._content = 402, b"no funds"
    response.headers["X-Why"] = "funds"
    return requests.HTTPError("Declined.", response=response)


def reply_of(error):
    return error.response.status_code, error.response.headers["x-why"], error.response.content


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (
            lambda: http_error(402, b"no funds", {"X-Why": "funds"}),
            lambda error: (error.code, error.headers["x-why"], error.read()),
        ),
        (httpx_error, reply_of),
        (requests_error, reply_of),
        (lambda: KeyError("price"), lambda error: error.args),
        (lambda: FileNotFoundError(2, "No such file"), lambda error: (error.errno, error.strerror)),
        (lambda: Declined(51, "Call the bank."), lambda error: (error.args, error.code)),
    ],
    ids=["urllib", "httpx", "requests", "builtin", "os_error", "own_class"],
)
def test_a_caught_error_is_raised_again_with_all_that_it_said(simulate, make, read):
    @step
    def check():
        world.call("check")

    def body():
        try:
            check()
        except Exception as error:
            world.call("caught", (type(error), read(error)))
            send_invoice(7)
        upload()

    world.fail("check", make())
    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.state, run.calls["check"]) == ("success", 1)
    assert world.got("caught") == [(type(make()), read(make()))] * 2


@effect(key="{order}")
def ship(order):
    world.call("ship", order)
    world.call("reply")


@pytest.mark.parametrize("caught", [Exception, BaseException])
@pytest.mark.parametrize("status", [None, 500], ids=["timeout", "server_error"])
def test_a_doubt_that_the_body_swallows_still_blocks(simulate, caught, status):
    def body():
        with suppress(caught):
            ship(7)

    world.fail("reply", http_error(status) if status else TimeoutError("The read timed out."))
    run = simulate(one_task(body))
    assert (run.state, run.reasons, world.got("ship")) == ("running", STOPPED, [7])


def ship_or_pay():
    try:
        ship(7)
    except Exception:
        pay(7)


def test_no_fallback_is_made_for_an_effect_in_doubt(simulate):
    world.fail("reply", TimeoutError("The read timed out."))
    run = simulate(one_task(ship_or_pay))
    assert (run.reasons, world.got("pay")) == (STOPPED, [])


@pytest.mark.parametrize(("happened", "shipped"), [(True, [7]), (False, [7, 7])])
def test_a_swallowed_doubt_is_not_raised_again_once_it_is_settled(simulate, happened, shipped):
    world.fail("reply", TimeoutError("The read timed out."))
    run = simulate(one_task(ship_or_pay), Settle(ship, happened=happened, after="1h"))
    assert (run.state, world.got("ship"), world.got("pay")) == ("success", shipped, [])


def test_a_body_may_repeat_an_idempotent_effect_whose_reply_was_lost(simulate):
    @effect(key="{order}", idempotent=True)
    def send(order, *, idempotency_key):
        world.call("send", idempotency_key)
        world.call("reply")

    def body():
        try:
            send(7)
        except TimeoutError:
            send(7)
        pay(7)

    world.fail("reply", TimeoutError("The read timed out."))
    run = simulate(one_task(body))
    assert (run.state, len(set(world.got("send"))), world.got("pay")) == ("success", 1, [7])


def flaky_step(failures):
    @step(retry=Retry(attempts=3, delays="1m"))
    def fetch():
        world.call("fetch")
        return "rows"

    world.fail("fetch", http_error(500), at=range(1, failures + 1))
    return fetch


def test_a_step_with_a_retry_of_its_own_needs_none_from_the_task(simulate):
    fetch = flaky_step(failures=2)
    run = simulate(one_task(lambda: [pay(7), fetch()][1], retry=Retry(attempts=1)))
    assert (run.results, run.calls["fetch"], world.got("pay")) == ({"work": "rows"}, 3, [7])


def test_a_step_whose_own_retry_is_spent_fails_the_task_for_good(simulate):
    fetch = flaky_step(failures=50)
    run = simulate(one_task(lambda: fetch(), retry=Retry(attempts=5)))
    assert (run.state, run.calls["fetch"]) == ("failed", 3)


def test_the_body_may_catch_the_error_of_a_step_whose_own_retry_is_spent(simulate):
    fetch = flaky_step(failures=50)

    def body():
        try:
            return fetch()
        except HTTPError as error:
            return error.code

    run = simulate(one_task(body))
    assert (run.results, run.calls["fetch"]) == ({"work": 500}, 3)


def test_the_retries_of_a_step_are_paid_from_the_plans_budget(simulate):
    fetch = flaky_step(failures=2)
    run = simulate(one_task(lambda: fetch(), Plan(retry_budget=1)))
    assert (run.state, run.calls["fetch"]) == ("failed", 2)
