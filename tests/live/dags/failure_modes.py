"""For each failure mode, an ordinary Dag and the same work guarded."""

from datetime import timedelta

from airflow.sdk import DAG, BaseOperator, task
from custom import UrlTrigger
from outside import call, conf, pager

from airflow_blocked import Blocked, Escalation, Plan, effect, step

RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=1)}


class WaitForUrl(BaseOperator):
    """The usual way to wait with no worker."""

    def __init__(self, *, path, **kwargs):
        super().__init__(**kwargs)
        self.path = path

    def execute(self, context):
        self.defer(trigger=UrlTrigger(conf("url") + self.path), method_name="execute_complete")

    def execute_complete(self, context, event):
        return call(self.path)


# Endless block

with DAG("endless_stock"):
    WaitForUrl(task_id="load", path="/export")

with DAG("endless_ours"):

    @task.blockable(max_blocked="15s", escalation=Escalation("data", "1h", notify=pager("pager")))
    def load():
        raise Blocked("missing_input", "The export is not there.", until=UrlTrigger(conf("url") + "/export"))

    load()


# Retry storm


def storm(dag_id):
    with DAG(dag_id, default_args=RETRIES) as dag:
        task(lambda shard: call("/sync", shard=shard), task_id="sync").expand(shard=[1, 2, 3, 4])
    return dag


storm("storm_stock")
Plan(retry_budget=2).apply(storm("storm_ours"))


# False failure


def fetch():
    return call("/rates")


with DAG("outage_stock", default_args=RETRIES):
    task(fetch)()

with DAG("outage_ours", default_args=RETRIES):
    task.blockable(fetch)()


# Lost progress


def read_page(number):
    return call("/page", number=number)


def crawl(read):
    return lambda: [read(number) for number in range(1, 6)]


with DAG("progress_stock", default_args=RETRIES):
    task(crawl(read_page), task_id="crawl")()

with DAG("progress_ours", default_args=RETRIES):
    task.blockable(crawl(step(read_page)), task_id="crawl")()


# Duplicate side effect


def pay(order):
    return call("/pay", "POST", order=order)


def refund(pay):
    return lambda: [pay(7), call("/mail", "POST")]


with DAG("duplicate_stock", default_args=RETRIES):
    task(refund(pay), task_id="refund")()

with DAG("duplicate_ours", default_args=RETRIES):
    task.blockable(refund(effect(key="{order}")(pay)), task_id="refund")()


# Dependency inversion


def total():
    return 42


def publish(ti=None):
    call("/publish", "POST", total=ti.xcom_pull(task_ids="total"))


# In both, the edge points the wrong way.
with DAG("inversion_stock", default_args=RETRIES):
    task(publish)() >> task(total)()

with DAG("inversion_ours", default_args=RETRIES):
    task.blockable(publish)() >> task.blockable(total)()


# A block with no reason, owner or next check

with DAG("opaque_stock"):
    for name in ("crm", "bank"):
        WaitForUrl(task_id=name, path=f"/{name}")

with DAG("opaque_ours"):
    for name, team in {"crm": "sales", "bank": "payments"}.items():
        owner = Escalation(team, "1h", notify=pager("pager"))
        task.blockable(call, task_id=name, escalation=owner)(f"/{name}")
