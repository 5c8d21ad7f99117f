"""Effects that differ are never merged, and those that are the same are made once."""

from datetime import datetime

import httpx
import pytest

from airflow_blocked import Retry, effect
from airflow_blocked.testing import Outage
from tests.dag_helpers.replays import STOPPED, one_task, pay, upload, world


def assert_both_are_made_or_a_person_is_asked(run, first, second):
    outcome = (run.state, run.reasons, world.got("bill"))
    assert outcome in [("success", {}, [first, second]), ("running", STOPPED, [first])]


class Account:
    def __init__(self, number):
        self.number = number

    @effect(key="{month}")
    def bill(self, month):
        world.call("bill", self.number)


@pytest.mark.parametrize(("first", "second"), [(1, 2), (0.1, 0.2), ([1], [2]), ({"id": 1}, {"id": 2})])
def test_the_effect_of_one_object_does_not_stand_for_that_of_another(simulate, first, second):
    run = simulate(one_task(lambda: [Account(first).bill("jan"), Account(second).bill("jan")]))
    assert_both_are_made_or_a_person_is_asked(run, first, second)


def client(base_url="http://eu.invalid", token="token"):
    transport = httpx.MockTransport(print)
    return httpx.Client(base_url=base_url, headers={"Authorization": token}, transport=transport)


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda name: client(base_url=f"http://{name}.invalid"), lambda given: given.base_url.host[:2]),
        (lambda name: client(token=name), lambda given: given.headers["Authorization"]),
        (lambda name: (each for each in [name]), next),
        (lambda name: iter([name]), next),
        (lambda name: lambda: name, lambda given: given()),
    ],
    ids=["base_urls", "credentials", "generators", "iterators", "closures"],
)
def test_effects_whose_arguments_only_look_alike_are_not_merged(simulate, make, read):
    @effect(key="{month}")
    def bill(month, given):
        world.call("bill", read(given))

    run = simulate(one_task(lambda: [bill("jan", make("eu")), bill("jan", make("us"))]))
    assert_both_are_made_or_a_person_is_asked(run, "eu", "us")


def test_effects_on_series_that_differ_only_by_index_are_not_merged(simulate):
    import pandas

    @effect(key="{month}")
    def bill(month, amounts):
        world.call("bill", amounts.index[0])

    def body():
        for name in ("ann", "bob"):
            bill("jan", pandas.Series([10], index=[name]))

    assert_both_are_made_or_a_person_is_asked(simulate(one_task(body)), "ann", "bob")


NAMESAKE = """
from airflow_blocked import effect
from tests.dag_helpers.replays import world

VENDOR = {vendor!r}


@effect(key="{{month}}", scope={scope!r})
def bill(month):
    world.call("bill", {billed})
"""


@pytest.mark.parametrize("scope", ["dag", "plan"])
@pytest.mark.parametrize("has_same_code", [False, True], ids=["other_code", "same_code"])
def test_namesakes_in_two_modules_are_not_merged(simulate, load, scope, has_same_code):
    def namesake(vendor):
        billed = "VENDOR" if has_same_code else repr(vendor)
        return load(f"billing_{vendor}", NAMESAKE.format(vendor=vendor, scope=scope, billed=billed)).bill

    bill_eu, bill_us = namesake("eu"), namesake("us")
    run = simulate(one_task(lambda: [bill_eu("jan"), bill_us("jan")]))
    assert_both_are_made_or_a_person_is_asked(run, "eu", "us")


def test_a_second_call_with_the_same_input_gets_the_receipt(simulate):
    run = simulate(one_task(lambda: [pay(7), pay(order=7)]))
    assert (run.results["work"], world.got("pay")) == (["receipt 7", "receipt 7"], [7])


@pytest.mark.parametrize(
    "make",
    [lambda: (row for row in "ab"), lambda: client(token=f"token-{world.call('token')}"), object],
    ids=["generator", "client_with_a_new_token", "unknown_object"],
)
def test_an_argument_that_is_made_anew_in_each_launch_is_no_conflict(simulate, make):
    @effect(key="{month}")
    def bill(month, given):
        world.call("bill", month)

    run = simulate(one_task(lambda: [bill("jan", make()), upload()]), Outage(upload, times=2))
    assert (run.state, world.got("bill")) == ("success", ["jan"])


class Mailer:
    def __init__(self):
        self.sent, self.last = [], ""

    @effect(key="{to}")
    def send(self, to):
        world.call("send", to)
        self.sent.append(to)
        self.last = to


def mailer_in_a_closure():
    sent = []

    @effect(key="{to}")
    def send(to):
        world.call("send", to)
        sent.append(to)

    return send


@pytest.mark.parametrize("mailer", [lambda: Mailer().send, mailer_in_a_closure], ids=["self", "closure"])
def test_what_an_effect_itself_changes_is_no_conflict(simulate, mailer):
    def body():
        send = mailer()
        for name in ("ann", "bob", "cy"):
            send(name)
        upload()

    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("send")) == ("success", ["ann", "bob", "cy"])


@pytest.mark.parametrize(("second_amount", "reasons"), [(10, {}), (20, STOPPED)])
def test_only_an_ignored_argument_of_an_effect_may_differ(simulate, second_amount, reasons):
    @effect(key="{month}", ignore=["sent_at"])
    def bill(month, amount, sent_at):
        world.call("bill", amount)

    def body():
        bill("jan", 10 if world.call("launch") == 1 else second_amount, datetime.now())
        upload()

    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.state == "success", run.reasons, world.got("bill")) == (not reasons, reasons, [10])


@pytest.mark.parametrize(("delay", "sent", "reasons"), [("1m", 2, {}), ("10m", 1, STOPPED)])
def test_a_doubt_is_repeated_only_while_the_service_remembers_its_key(simulate, delay, sent, reasons):
    @effect(key="{month}", idempotent="5m")
    def bill(month, *, idempotency_key):
        world.call("bill", idempotency_key)
        world.call("reply")

    world.fail("reply", TimeoutError("The read timed out."))
    run = simulate(one_task(lambda: bill("jan"), retry=Retry(delays=delay)))
    assert (run.state == "success", run.reasons) == (not reasons, reasons)
    assert (len(world.got("bill")), len(set(world.got("bill")))) == (sent, 1)
