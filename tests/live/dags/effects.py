import asyncio

from airflow.sdk import DAG, task
from outside import call, conf, die

from airflow_blocked import Plan, Retry, continue_as_new, effect, restore

QUICK = Retry(attempts=3, delays=1)


def point(name):
    """The service says whether to die here."""
    if call(f"/point/{name}") == "die":
        die()


def charge(order, amount=1, key=None):
    point("after_intent")
    receipt = call("/pay", "POST", order=order, amount=amount, key=key)
    point("after_call")
    return receipt


@effect(key="{order}")
def pay(order, amount=1):
    return charge(order, amount)


@effect(key="{order}", idempotent=True)
def pay_idempotent(order, *, idempotency_key):
    return charge(order, key=idempotency_key)


@effect(key=lambda order: order, reconcile=lambda order: call("/lookup", order=order))
def pay_reconciled(order):
    return charge(order)


@effect(key="{order}", scope="dag")
def pay_for_good(order):
    return charge(order)


@effect(key="{order}")
def pay_oddly(order):
    charge(order)
    return object()


with DAG("payment"):

    @task.blockable(retry=QUICK)
    def work():
        point("before_intent")
        receipt = globals()[conf("effect", "pay")](conf("order", 7))
        point("after_receipt")
        call("/work")
        return receipt

    work()

with DAG("same_key"):
    task.blockable(lambda number: pay(7), task_id="work").expand(number=[0, 1])

with DAG("other_input"):
    task.blockable(lambda: [pay(7, 100), pay(7, 900)], task_id="work")()


@effect(key="{order}")
async def pay_async(order):
    return await asyncio.to_thread(call, "/pay", "POST", order=order)


with DAG("gathered"):

    @task.blockable(task_id="work")
    async def gathered():
        return await asyncio.gather(pay_async(1), pay_async(2))

    gathered()


def cancel(what, booking):
    call("/cancel", "POST", what=what, booking=booking)
    point("during_undo")


@effect(key="{what}", undo=cancel)
def book(what, *, idempotency_key):
    return call("/book", "POST", what=what, key=idempotency_key)


with DAG("saga") as saga:
    flight = task.blockable(lambda: book("flight"), task_id="flight")()

    @task.blockable(retry=QUICK)
    def hotel():
        book("hotel")
        call("/confirm")

    flight >> hotel()
Plan(compensate=True, default_retry=Retry(attempts=2, delays=1)).apply(saga)

with DAG("generations") as generations:

    @task.blockable(retry=QUICK)
    def turn(ti=None):
        number = restore("number", 1)
        pay(7)
        call("/turn", number=number)
        if number < conf("turns"):
            point("before_continue")
            if conf("die_continuing") and ti.try_number == 1:
                # The checkpoint is pushed after the next run is made, and before Airflow hears of success.
                from airflow.sdk.execution_time.xcom import XCom

                XCom.set = lambda *args, **kwargs: die()
            continue_as_new(number=number + 1)

    turn() >> task(lambda: call("/finish"), task_id="finish")()
Plan(max_generations=3).apply(generations)
