"""500 nodes, each with a step and an effect, and a plan that is bound to spend its retry budget."""

import os

from airflow.sdk import DAG, task
from outside import call, conf, pager

from airflow_blocked import (
    Dependency,
    Escalation,
    HttpHealthTrigger,
    Plan,
    Retry,
    approve,
    effect,
    step,
)

team = Escalation(
    "team", "30s", pager("page"), then=Escalation("boss", "1h", pager("page")), notify_after="5s"
)
# One task may be under way at several of the kills.
RETRY = Retry(attempts=3, delays="10s", crashes=10)
bank = Dependency("bank", probe=HttpHealthTrigger("service", "health", interval="3s"))
depot = Dependency("depot")


def change(order, **query):
    """It says who is calling, so that the service can have the caller killed."""
    worker = os.path.basename(os.environ["AIRFLOW_HOME"])
    return call("/change", "POST", order=order, pid=os.getpid(), worker=worker, **query)


@step
def quote(order):
    return call("/quote", order=order)


@effect(key="{order}", idempotent=True)
def charge(order, *, idempotency_key):
    return change(order, key=idempotency_key)


@effect(key="{order}", reconcile=lambda order: call("/find", order=order))
def ship(order):
    return change(order)


@effect(key="{order}")
def mail(order):
    return change(order)


def work(kind, number):
    order = f"{conf('batch')}-{kind}-{number}"
    quote(order)
    if kind == "mail" and number % 10 == 0:
        approve("send")
    return {"charge": charge, "ship": ship, "mail": mail}[kind](order)


with DAG("orders") as orders:
    receipts = []
    for kind, count, needs in (("charge", 40, bank), ("ship", 30, bank), ("mail", 30, depot)):
        node = task.blockable(work, task_id=kind, needs=needs, retry=RETRY)
        receipts.append(node.partial(kind=kind).expand(number=list(range(count))))

    @task.blockable(retry=RETRY)
    def report(receipts):
        return sorted(receipt for each in receipts for receipt in each)

    report(receipts)
Plan(retry_budget=100, escalation=team).apply(orders)

with DAG("hopeless") as hopeless:
    broken = task.blockable(
        lambda number: call("/broken"), task_id="broken", retry=Retry(10, "60s", crashes=10)
    )
    broken.override(priority_weight=10).expand(number=list(range(6)))
Plan(retry_budget=20).apply(hopeless)
