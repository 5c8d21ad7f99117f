"""What becomes of the other threads and asyncio tasks when one of them stops."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from multiprocessing.pool import ThreadPool

import pytest

from airflow_blocked import Plan, approve, effect, sleep, spend, step
from airflow_blocked.testing import Approve, Outage, Settle
from tests.dag_helpers.replays import STOPPED, elapsed, http_error, one_task, pay, throttled, upload, world

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")


@step
async def costly(item):
    spend(usd=1)


def test_a_question_in_a_multiprocessing_thread_pool_parks_the_task(simulate):
    def one(order):
        approve("pay", subject=f"Pay {order}")
        return pay(order)

    def body():
        with ThreadPool(2) as pool:
            return pool.map(one, [1])

    assert simulate(one_task(body), Approve()).state == "success"
    assert world.got("pay") == [1]


def test_a_doubt_that_ends_a_queues_worker_parks_the_task(simulate):
    def body():
        orders = queue.Queue()

        def worker():
            while True:
                with suppress(Exception):
                    pay(orders.get())
                orders.task_done()

        for order in range(4):
            orders.put(order)
        threading.Thread(target=worker, daemon=True).start()
        orders.join()

    world.fail("pay", http_error(502), at=[2])
    assert simulate(one_task(body), Settle(pay, happened=False, after="1h")).state == "success"
    assert world.got("pay") == [0, 1, 2, 3]


def test_a_limit_that_ends_an_async_worker_parks_the_task(simulate):
    async def body():
        items = asyncio.Queue()

        async def worker():
            while True:
                await costly(await items.get())
                items.task_done()

        for item in range(10):
            items.put_nowait(item)
        running = asyncio.create_task(worker())
        await items.join()
        running.cancel()

    result = simulate(one_task(body, Plan(limits={"usd": 3})))
    assert (result.reasons, result.calls["costly"]) == (STOPPED, 3)


@asynccontextmanager
async def connection():
    world.event("closed").clear()
    try:
        yield
    finally:
        world.event("closed").set()


async def post(order):
    if order == 0:
        await world.wait_async("sent")
        world.call("refusable")
    else:
        world.call("post", order)
        world.event("sent").set()
        await asyncio.sleep(0.3)  # The reply is on its way.
        if world.event("closed").is_set():
            raise ConnectionResetError


@pytest.mark.parametrize("decorate", [effect(key="{order}"), step], ids=["effect", "step"])
def test_a_refusal_does_not_close_the_client_under_its_siblings(simulate, decorate):
    call = decorate(post)

    async def body():
        async with connection():
            await asyncio.gather(call(0), call(1))

    world.fail("refusable", throttled())
    assert simulate(one_task(body)).state == "success"
    assert world.got("post") == [1]


def test_a_parents_refusal_does_not_cut_off_the_effect_that_it_cancels(simulate):
    sync_refusal = step(lambda: world.call("refusable"))
    call = effect(key="{order}")(post)

    async def body():
        sending = asyncio.create_task(call(1))
        try:
            await world.wait_async("sent")
            sync_refusal()
            await sending
        finally:
            sending.cancel()

    world.fail("refusable", throttled())
    assert simulate(one_task(body)).state == "success"
    assert world.got("post") == [1]


def test_many_parallel_calls_of_one_effect_all_get_its_result(simulate):
    @effect(key="bucket")
    async def create():
        world.call("create")
        return await asyncio.to_thread(lambda: "made")

    async def body():
        return await asyncio.gather(*(create() for _ in range(100)))

    result = simulate(one_task(body))
    assert (result.results["work"], result.calls["work"], world.attempts["create"]) == (["made"] * 100, 1, 1)


@effect(key="{order}")
def invoice(order):
    world.call("invoice", order)


def test_a_step_that_timed_out_does_so_again_once_its_fallback_is_made(simulate):
    @step
    async def authorise():
        if world.call("authorise") == 1:
            await asyncio.Event().wait()

    async def body():
        try:
            await asyncio.wait_for(authorise(), 0.2)
        except asyncio.TimeoutError:
            invoice(1)
        else:
            pay(1)
        upload()

    assert simulate(one_task(body), Outage(upload, "1m")).state == "success"
    assert (world.got("invoice"), world.got("pay")) == ([1], [])


def test_one_job_that_is_back_at_its_stop_does_not_excuse_another_jobs_new_path(simulate):
    @step
    def label(order):
        if order:
            world.wait("paid")
        world.call(f"label {order}")

    def one(order):
        label(order)
        (invoice if order in world.got("pay") else pay)(order)
        world.event("paid").set()

    def body():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(one, [0, 1]))

    world.fail("label 1", throttled())
    assert simulate(one_task(body)).reasons == STOPPED
    assert world.got("invoice") == []


def test_parallel_items_that_change_places_do_not_wake_early(simulate):
    async def one(hours):
        sleep(f"{hours}h")
        world.call("woke", (hours, elapsed()))

    async def body():
        await asyncio.gather(*map(one, [1, 2] if world.call("launch") == 1 else [2, 1]))

    assert simulate(one_task(body)).state == "success"
    assert all(at >= timedelta(hours=hours) for hours, at in world.got("woke"))
