"""Troubles of several kinds, so that the screenshots have something to show beside the examples."""

from __future__ import annotations

from typing import Any

from airflow.sdk import DAG, task

from airflow_blocked import Blocked, Dependency, Escalation, Plan, Retry, effect, spend, step, wait_for


def chat(event: Any) -> None:
    print(event.text)


def pager(event: Any) -> None:
    raise ConnectionError("The paging service refused the connection.")


@step
def count_rows() -> int:
    spend(usd=3.2)
    return 1200


@effect(key="{batch}")
def wire(batch: str) -> None:
    raise TimeoutError("The bank did not answer in 30 s.")


with DAG("nightly_revenue", default_args={"owner": "analytics"}) as nightly_revenue:
    warehouse = Dependency("warehouse", concurrency=4)

    @task.blockable(retry=Retry(attempts=3, delays="1s"), escalation=Escalation("data-platform", "1m", chat))
    def invoices(ti: Any = None) -> None:
        if ti.try_number == 1:
            raise RuntimeError("The export was cut short.")
        raise Blocked("credential_or_permission_missing", "403: the billing key may not read invoices.")

    @task.blockable(needs=warehouse)
    def orders() -> int:
        return count_rows()

    @task.blockable
    def rates() -> None:
        wait_for("rates_published")

    def after(name: str, *parents: Any) -> Any:
        node = task(task_id=name)(lambda: None)()
        node.set_upstream(list(parents))
        return node

    loaded = orders()
    joined = after("join", invoices(), loaded)
    after("publish", after("revenue", joined), after("order_stats", loaded), rates())

Plan(retry_budget=4, timeout="6h", limits={"usd": 5}).apply(nightly_revenue)

with DAG("payouts") as payouts:

    @task.blockable(retry=Retry(delays="1s"), escalation=Escalation("treasury", "2h", pager))
    def pay_suppliers() -> None:
        wire("week-14")

    pay_suppliers()
