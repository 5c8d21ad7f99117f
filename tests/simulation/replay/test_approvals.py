"""A question cannot be swallowed, and its answer belongs to one item."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from airflow_blocked import Rejected, approve
from airflow_blocked.testing import Approve, Outage, Reject
from tests.dag_helpers.replays import one_task, pay, upload, world

ASKING = {"work": "human_approval_required"}
TOOLS = ("mail", "refund", "delete")


class ApproveOnce(Approve):
    """It answers one question, under whatever key the next is asked."""

    repeats = False


def answers(run):
    return run.timeline.count("tester approved")


def use(tool):
    approve(tool)
    pay(tool)


def gathered():
    async def use_async(tool):
        use(tool)

    async def use_all():
        await asyncio.gather(*map(use_async, TOOLS), return_exceptions=True)

    asyncio.run(use_all())


def in_threads_whose_errors_nobody_reads():
    with ThreadPoolExecutor(3) as pool:
        for tool in TOOLS:
            pool.submit(use, tool)


def under_a_bare_except():
    for tool in TOOLS:
        with suppress(BaseException):
            use(tool)


swallowing = pytest.mark.parametrize(
    "body", [gathered, in_threads_whose_errors_nobody_reads, under_a_bare_except]
)


@swallowing
def test_a_task_whose_questions_are_swallowed_still_waits(simulate, body):
    run = simulate(one_task(body))
    assert (run.state, run.reasons, world.got("pay")) == ("running", ASKING, [])


@swallowing
def test_each_swallowed_question_gets_its_own_answer(simulate, body):
    run = simulate(
        one_task(body), Approve("mail"), Approve("refund", after="1h"), Reject("delete", after="2h")
    )
    assert (run.state, sorted(world.got("pay"))) == ("success", ["mail", "refund"])


def test_no_effect_is_made_past_a_swallowed_question(simulate):
    def body():
        with suppress(BaseException):
            approve("large")
        pay(7)

    run = simulate(one_task(body))
    assert (run.reasons, world.got("pay")) == (ASKING, [])


def test_the_body_may_catch_a_rejection(simulate):
    def body():
        try:
            approve("large")
        except Rejected:
            pay("small")
        upload()

    run = simulate(one_task(body), Reject(), Outage(upload, times=1))
    assert (run.state, world.got("pay")) == ("success", ["small"])


def pay_what_is_unpaid():
    for order in [order for order in range(3) if order not in world.got("pay")]:
        approve("pay", subject="Pay the next order?")
        pay(order)
        upload()


def test_one_approval_pays_one_order_though_the_list_has_shrunk(simulate):
    run = simulate(one_task(pay_what_is_unpaid), ApproveOnce(), Outage(upload, times=1))
    assert (world.got("pay"), answers(run), run.reasons) == ([0], 1, ASKING)


def test_a_shrinking_list_takes_one_approval_for_each_order(simulate):
    run = simulate(one_task(pay_what_is_unpaid), Approve())
    assert (run.state, world.got("pay"), answers(run)) == ("success", [0, 1, 2], 3)


def test_an_approval_does_not_move_to_an_item_that_has_jumped_the_queue(simulate):
    def body():
        for order in ["urgent", "usual"] if world.got("pay") else ["usual"]:
            approve("pay", subject="Pay the next order?")
            pay(order)
        upload()

    run = simulate(one_task(body), ApproveOnce(), Outage(upload, times=1))
    assert (run.state, world.got("pay")) == ("running", ["usual"])


def test_threads_that_ask_under_one_key_each_need_one_answer(simulate):
    def refund(order):
        approve("refund", subject=f"Refund order {order}?")
        pay(order)

    def body():
        # Threads come in any order, so each launch starts them in another. The last order stays, to end.
        first = min(world.call("launch"), 20)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(refund, [(first + each) % 3 for each in range(3)]))

    run = simulate(one_task(body), Approve())
    assert (run.state, sorted(world.got("pay")), answers(run)) == ("success", [0, 1, 2], 3)
