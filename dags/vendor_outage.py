"""
Twelve tasks need one vendor, through the Connection `vendor`. `make demo` runs this while it is down.

The first few errors open the vendor's breaker, and the other tasks block without calling it. One probe
watches for all of them. When it fires they go on, still on their first try.
"""

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

from airflow_blocked import Dependency, HttpHealthTrigger, Plan

vendor = Dependency("vendor", probe=HttpHealthTrigger("vendor", "health", interval="5s"))


@dag(doc_md=__doc__, default_args={"owner": "purchasing"})
def vendor_outage():
    @task.blockable(needs=vendor)
    def price(item):
        # No error handling: a 503 from this call blocks the task.
        return HttpHook("GET", "vendor").run("price", {"item": item}).json()

    @task
    def total(prices):
        return sum(prices)

    total(price.expand(item=list(range(1, 13))))


Plan(retry_budget=5, timeout="1h").apply(vendor_outage())
