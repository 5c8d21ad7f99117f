import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal

from airflow.sdk import DAG, Connection, task
from outside import call, die
from pydantic import BaseModel

from airflow_blocked import Blocked, Plan, Retry, artifact, restore, save, spend, step

QUICK = Retry(attempts=3, delays=1)


def dag_of(body, plan=None, **settings):
    with DAG(body.__name__) as dag:
        task.blockable(body, task_id="work", **{"retry": QUICK, **settings})()
    globals()[f"dag_{body.__name__}"] = plan.apply(dag) if plan else dag


@step
def fetch(number):
    return call("/fetch", number=number)


@dag_of
def cursor():
    call("/entry", cursor=restore("cursor"))
    save("cursor", 40)
    artifact("s3://bucket/part-40?token=abc123")
    call("/work")


@dag_of
def long_loop():
    for number in range(restore("next", 0), 20):
        if call("/item", number=number) == "die":
            die()
        save("next", number + 1)


@dataclass(frozen=True)
class Line:
    price: Decimal
    tags: frozenset


class Order(BaseModel):
    at: datetime
    lines: tuple


ORDER = Order(
    at=datetime(2027, 1, 1, tzinfo=timezone.utc), lines=(Line(Decimal("0.10"), frozenset("a")), b"\0")
)


@step
def load_order():
    call("/order")
    return ORDER


@step
async def fetch_async(number):
    return await asyncio.to_thread(call, "/async", number=number)


@dag_of
def steps_everywhere(dag_run=None):
    async def gather():
        return await asyncio.gather(*map(fetch_async, range(5)))

    order = load_order()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch, range(8)))
    asyncio.run(gather())
    call("/work")
    return repr(order) == repr(ORDER)


@step
def status():
    return call("/status")


@dag_of
def pending_job():
    fetch(1)
    if status() == "pending":
        raise Blocked("missing_input", "The job is pending.", retry_after=11)


with DAG("changed_input"):

    @task.blockable(task_id="work")
    def versioned(version):
        fetch(1)
        call("/work")

    versioned("{{ var.value.input_version }}")


@dag_of
def unstorable_step():
    step(lambda: call("/fetch") and object())()


@step
def log_in():
    call("/login")
    return f"session for {Connection.get('remembered').password}"


@dag_of
def secret_result():
    session = log_in()
    call("/work")
    return len(session)


@step
def complete(number):
    call("/complete", number=number)
    spend(usd=0.1, tokens=7)


def capped():
    for number in range(5):
        complete(number)


dag_of(capped, Plan(limits={"usd": 0.3}))

with DAG("unguarded_step"):
    task(lambda: fetch(1), task_id="work")()
