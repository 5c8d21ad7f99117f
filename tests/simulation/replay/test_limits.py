"""A limit is passed by at most one call."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from airflow_blocked import Plan, spend, step
from tests.dag_helpers.replays import STOPPED, one_task, pay, world


def capped(body, usd=5):
    return one_task(body, Plan(limits={"usd": usd}))


def buy():
    world.call("dollar")
    spend(usd=1)


@step
def complete(number):
    buy()


@step
async def complete_async(number):
    # The others get their turn to begin before this one has a price.
    await asyncio.sleep(0)
    buy()


@step
def complete_slowly(number):
    # The others get time to begin before this one has a price. The limit must hold however many do.
    threading.Event().wait(0.05)
    buy()


def gathered(calls=200, **options):
    async def complete_all():
        await asyncio.gather(*map(complete_async, range(calls)), **options)

    asyncio.run(complete_all())


def in_threads(calls=40):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(complete_slowly, range(calls)))


@step
def in_one_step():
    for _ in range(50):
        buy()


@pytest.mark.parametrize("work", [gathered, in_threads, in_one_step])
def test_a_limit_is_passed_by_at_most_one_call(simulate, work):
    run = simulate(capped(lambda: work()))
    assert len(world.got("dollar")) in (5, 6)
    assert run.reasons == STOPPED


@pytest.mark.parametrize("work", [gathered, in_threads])
def test_parallel_calls_that_fit_the_limit_need_nobody(simulate, work):
    run = simulate(capped(lambda: work(20), usd=21))
    assert (run.state, len(world.got("dollar"))) == ("success", 20)


def test_parallel_calls_whose_cost_is_known_do_run_together(simulate):
    @step
    async def ask(name, waits_for=None):
        world.event(name).set()
        if waits_for:
            await world.wait_async(waits_for)
        buy()

    async def ask_all():
        await ask("first")
        await asyncio.gather(ask("left", waits_for="right"), ask("right", waits_for="left"))

    run = simulate(capped(lambda: asyncio.run(ask_all())))
    assert (run.state, run.retries, len(world.got("dollar"))) == ("success", {"work": 0}, 3)


def test_what_a_thread_of_a_step_spends_counts(simulate):
    @step
    def research(topic):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(buy).result()

    run = simulate(capped(lambda: [research(topic) for topic in range(10)]))
    assert (run.reasons, run.retries, len(world.got("dollar"))) == (STOPPED, {"work": 0}, 5)


def under_a_bare_except():
    for number in range(10):
        with suppress(BaseException):
            complete(number)


@pytest.mark.parametrize(
    "work", [under_a_bare_except, lambda: gathered(10, return_exceptions=True)], ids=["except", "gather"]
)
def test_a_task_that_swallows_the_refusal_of_a_limit_does_not_succeed(simulate, work):
    def body():
        work()
        with suppress(BaseException):
            pay(7)

    run = simulate(capped(body))
    assert (run.state, run.reasons, world.got("pay")) == ("running", STOPPED, [])
