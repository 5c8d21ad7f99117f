"""Calls that run at the same time, in threads and coroutines."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from airflow_blocked import approve, effect, step
from airflow_blocked.testing import Approve, Outage
from tests.dag_helpers.replays import STOPPED, one_task, pay, throttled, upload, world


@effect(key="{airline}")
def book(airline):
    world.call("book", airline)
    world.event("booked").set()


@step
def quote(airline):
    if airline == "slow":
        world.wait("booked")
    return airline


@step
async def quote_async(airline):
    if airline == "slow":
        await world.wait_async("booked")
    return airline


def race_threads():
    with ThreadPoolExecutor(2) as pool:
        quotes = [pool.submit(quote, airline) for airline in ("slow", "fast")]
        book(next(as_completed(quotes)).result())


def race_coroutines():
    async def race():
        quotes = [asyncio.create_task(quote_async(airline)) for airline in ("slow", "fast")]
        first, second = asyncio.as_completed(quotes)
        book(await first)
        await second

    asyncio.run(race())


@pytest.mark.parametrize("race", [race_threads, race_coroutines])
@pytest.mark.parametrize(
    ("wait", "line"),
    [(lambda: approve("trip"), Approve(after="5m")), (upload, Outage(upload, times=2))],
    ids=["approval", "outage"],
)
def test_the_winner_of_a_race_wins_it_again(simulate, race, wait, line):
    run = simulate(one_task(lambda: [race(), wait()][0]), line)
    assert (run.state, world.got("book")) == ("success", ["fast"])


def race_and_cancel(is_slow_again):
    @step
    async def ask(airline):
        if airline == "slow" and (is_slow_again or not world.got("book")):
            await asyncio.Event().wait()
        return airline

    async def race():
        quotes = [asyncio.create_task(ask(airline)) for airline in ("slow", "fast")]
        await asyncio.wait(quotes, return_when=asyncio.FIRST_COMPLETED)
        winner = next(each.result() for each in quotes if each.done())
        for each in quotes:
            each.cancel()
        book(winner)

    return one_task(lambda: [asyncio.run(race()), upload()])


def test_a_race_whose_loser_was_cancelled_needs_nobody(simulate):
    run = simulate(race_and_cancel(is_slow_again=True), Outage(upload, times=1))
    assert (run.state, world.got("book")) == ("success", ["fast"])


def test_a_cancelled_loser_that_is_quick_the_next_time_is_not_booked_too(simulate):
    run = simulate(race_and_cancel(is_slow_again=False), Outage(upload, times=1))
    assert world.got("book") == ["fast"]
    assert run.state == "success" or run.reasons == STOPPED


@step
def price(order):
    world.call("price", order)
    return order


def in_threads():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda order: pay(price(order)), range(8)))


def in_coroutines():
    @effect(key="{order}")
    async def pay_async(order):
        await asyncio.sleep(0)
        world.call("pay", order)

    async def pay_all():
        await asyncio.gather(*map(pay_async, range(8)))

    asyncio.run(pay_all())


@pytest.mark.parametrize("body", [in_threads, in_coroutines])
def test_parallel_effects_of_which_some_are_refused_need_nobody(simulate, body):
    world.fail("pay", throttled(), at=[2, 5, 9])
    run = simulate(one_task(body))
    assert (run.state, sorted(world.got("pay"))) == ("success", list(range(8)))


@pytest.mark.parametrize(
    ("wait", "line"),
    [(lambda: approve("next"), Approve(after="5m")), (upload, Outage(upload, times=1))],
    ids=["approval", "outage"],
)
def test_an_effect_that_is_under_way_in_a_thread_gets_its_receipt_before_the_task_parks(simulate, wait, line):
    @effect(key="{order}")
    def ship(order):
        world.call("ship", order)
        world.event("shipping").set()
        # A task that parks too soon is launched again, which ends this wait. Otherwise it runs out.
        world.call("was_overtaken", world.event("launch 2").wait(2))
        return "shipped"

    def body():
        world.event(f"launch {world.call('launch')}").set()
        pool = ThreadPoolExecutor(2)
        shipment = pool.submit(ship, 7)
        world.wait("shipping")
        try:
            pool.submit(wait).result()
        finally:
            pool.shutdown(wait=False)
        return shipment.result()

    run = simulate(one_task(body), line)
    assert (run.results, world.got("ship")) == ({"work": "shipped"}, [7])
    assert world.got("was_overtaken") == [False]
