import asyncio
from uuid import uuid4

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task
from outside import call

from airflow_blocked import (
    Blocked,
    Plan,
    Retry,
    approve,
    continue_as_new,
    effect,
    restore,
    save,
    step,
    wait_for,
)


@step
def big(size):
    call("/big")
    return "x" * size


with DAG("large_result"):

    @task.blockable
    def work():
        text = big(5 * 2**20)
        call("/work")
        return len(text)

    work()

with DAG("generations") as generations:

    @task.blockable
    def turn():
        number = restore("number", 1)
        call("/turn", number=number)
        if number < 3:
            continue_as_new(number=number + 1)

    (
        task(lambda: call("/before"), task_id="before")()
        >> turn()
        >> task(lambda: call("/after"), task_id="after")()
    )
Plan().apply(generations)

with DAG("signalled"):
    task.blockable(lambda: call("/got", payload=wait_for("go")), task_id="work")()


def dag_of(body):
    with DAG(body.__name__) as dag:
        task.blockable(body, task_id="work", retry=Retry(attempts=1))()
    globals()[f"dag_{body.__name__}"] = dag


@step
def ask(path, client=None):
    return call(path)


@dag_of
def equal_calls_after_a_cursor():
    start = restore("round", 0)
    ask("/settings")
    for number in range(start, 4):
        call("/handle", item=ask("/next"))
        save("round", number + 1)


@step
def wait_for_job():
    if ask("/status") == "pending":
        raise Blocked("missing_input", "The job is pending.")


@dag_of
def pending_within_a_step():
    wait_for_job()


@dag_of
def client_as_argument():
    hook = HttpHook("GET", "vendor")
    hook.base_url = str(uuid4())
    ask("/first", hook)
    call("/work")


@dag_of
def one_key_in_a_loop():
    for number in range(2):
        approve("refund", subject=f"Refund {number}?")
    call("/work")


@effect(key="{order}")
async def pay(order):
    return await asyncio.to_thread(call, "/pay", order=order)


@dag_of
def gathered_in_a_sync_task():
    async def both():
        await asyncio.gather(pay(1), pay(2))

    asyncio.run(both())


@effect(key="{order}", reconcile=lambda order: [])
def send(order):
    return call("/send")


@dag_of
def empty_search():
    send(1)


def booker(what):
    @effect(key="{trip}")
    def book(trip):
        return call("/book", what=what)

    return book


book_hotel, book_flight = booker("hotel"), booker("flight")


@dag_of
def made_by_a_factory():
    book_hotel(1)
    book_flight(1)
