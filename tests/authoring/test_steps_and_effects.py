import asyncio

import pytest

from airflow_blocked import (
    ApprovalGateOperator,
    ContinueAsNew,
    Escalation,
    Plan,
    continue_as_new,
    effect,
    restore,
    save,
    spend,
    step,
)


def pay(order, amount=1):
    return order, amount


def test_in_a_unit_test_they_are_plain_calls():
    @step
    async def quote(order):
        spend(usd=1)
        return order * 2

    keyed = effect(key="{order}", idempotent=True)(lambda order, *, idempotency_key: idempotency_key)
    save("cursor", 3)
    assert (asyncio.run(quote(2)), effect(key="{order}")(pay)(7), restore("cursor", 0)) == (4, (7, 1), 0)
    assert keyed(7) == keyed(7) != keyed(8)
    with pytest.raises(ContinueAsNew) as ending:
        continue_as_new(page=2)
    assert ending.value.state == {"page": 2}


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (
            lambda: effect(key="{order_id}")(pay),
            r"key names 'order_id', which is not one of its arguments \(order, amount\)",
        ),
        (lambda: effect(key=lambda order_id: 1)(pay), "key names 'order_id'"),
        (
            lambda: effect(key="{order}", idempotent=True)(pay),
            "must take the keyword argument idempotency_key",
        ),
        (lambda: effect(key="{order}", scope="run")(pay), "scope='run' must be one of"),
        (lambda: effect(key="{order}", reconcile=lambda who: 1)(pay), "reconcile names 'who'"),
        (lambda: effect(key="{order}", undo=lambda receipt, who: 1)(pay), "undo names 'who'"),
        (lambda: effect(pay)(7), "@effect needs a key"),
        (lambda: step(lambda: (yield)), "cannot remember the generator"),
        (lambda: spend(usd=-1), "usd=-1 must be a number, zero or more"),
        (lambda: Plan(limits={"usd": "5"}), "usd='5' must be a number"),
        (lambda: Escalation("team", "1h", notify="#alerts"), "notify='#alerts' must be"),
        (lambda: ApprovalGateOperator(task_id="ask", subject="?", approvers=[]), "approvers is empty"),
    ],
)
def test_a_mistake_is_named_where_it_is_made(mistake, said):
    with pytest.raises((TypeError, ValueError), match=said):
        mistake()
