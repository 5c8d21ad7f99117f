import os
import time
from contextlib import suppress

from airflow.sdk import DAG, BaseHook, task
from outside import call

from airflow_blocked import effect, restore, save, step


@step
def read_file(path):
    return call("/file", name=path)


@step
def check_schema():
    call("/schema")


with DAG("replay_upstream"):

    @task
    def extract():
        return "export.csv"

    @task.blockable
    def load(path):
        rows = read_file(path)
        check_schema()
        return rows

    load(extract())


@step
def new_reference():
    return call("/reference")


@effect(key="{reference}")
def wire(reference):
    return call("/wire", "POST", reference=reference)


@step
def log_in():
    return call("/login")


@step
def add_up(ledger_lines):
    return sum(ledger_lines)


def dag_of(body):
    with DAG(f"replay_{body.__name__}") as dag:
        task.blockable(body, task_id="work")()
    globals()[f"dag_{body.__name__}"] = dag


@dag_of
def key_from_a_step():
    wire(new_reference())


@dag_of
def fixed_key():
    return wire("january")


@dag_of
def tokens():
    found = [log_in(), wire("january")]
    add_up(number for number in range(3))
    call("/work")
    call("/use", found=" ".join(found))


@dag_of
def growing_list():
    pages = restore("pages", [])
    while len(pages) < 50:
        # Random text, so that compression cannot hide the copies.
        pages.append(os.urandom(2_000).hex())
        save("pages", pages)
    call("/work", last=pages[-1][:32], pages=len(pages))


@step
async def look_up(item):
    return item


with DAG("replay_requests_from_the_loop"):

    @task.blockable
    async def work(ti=None):
        with suppress(Exception):
            await BaseHook.aget_connection("no_such_connection")
        until, item = time.monotonic() + 2, 0
        while time.monotonic() < until:  # The steps are saved a few times meanwhile, from a thread.
            item = await look_up(item + 1)
            ti.xcom_push("item", item)

    work()
