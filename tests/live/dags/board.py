from airflow.sdk import DAG, task
from outside import call, conf, pager

from airflow_blocked import (
    Blocked,
    Dependency,
    Escalation,
    Plan,
    Retry,
    approve,
    continue_as_new,
    effect,
    restore,
    spend,
    step,
    wait_for,
)

SHARED = Dependency("board_shared", threshold=1, recheck="1h")


def await_input():
    if call("/input") != "there":
        raise Blocked("missing_input", conf("message", "The file has not come."), retry_after="1h")


@effect(key="{name}")
def pay(name):
    return call("/pay", "POST")


@effect(key="once", scope="dag")
def enrol():
    return call("/enrol", "POST")


@step
def buy(number):
    spend(usd=1)


def secret_pager(event):
    raise RuntimeError("secret pager")


# All that this Dag puts in the ledger has "secret" in it, so that a leak is easy to find.
with DAG("board_secret", default_args={"owner": "secret_owner"}):

    @task.blockable(needs=SHARED, escalation=Escalation("secret_team", "1h", secret_pager, notify_after=0))
    def secret_outage():
        raise Blocked("external_service_unavailable", "secret error")

    @task.blockable(needs="secret_system")
    def secret_doubt():
        pay("secret")

    secret_outage(), secret_doubt()

with DAG("board_tenant", default_args={"owner": "tenants"}):
    task.blockable(lambda: call("/shared"), task_id="shared", needs=SHARED)()
    hostile = Escalation("<b>owner</b>", "1h", pager("told"), notify_after=0)
    task.blockable(await_input, task_id="own", escalation=hostile)() >> task(lambda: None, task_id="after")()

with DAG("board_work") as work:
    task.blockable(await_input, task_id="load")() >> task(lambda: None, task_id="report")()
Plan(retry_budget=2, timeout="1h").apply(work)

with DAG("board_needs_people") as needs_people:

    @task.blockable(retry=Retry(delays=1))
    def doubt():
        return pay("order")

    @task.blockable
    def ask():
        return approve("ship", subject="Ship it?", body="All 7 boxes", approvers=conf("approvers")).comment

    @task.blockable
    def listen():
        return wait_for("it's \\ time")

    @task.blockable
    def shop():
        return [buy(number) for number in range(2)]

    doubt() >> shop(), ask(), listen()
Plan(retry_budget=5, limits={"usd": 1}).apply(needs_people)

with DAG("board_fuzzed") as fuzzed:
    task.blockable(await_input, task_id="load")()
Plan(retry_budget=1, limits={"usd": 1}).apply(fuzzed)

with DAG("board_cleaned"):

    @task.blockable
    def turn():
        pay("order")
        enrol()
        if conf("continues") and not restore("again", False):
            continue_as_new(again=True)
        if restore("again", False):
            await_input()

    turn()

with DAG("board_metered") as metered:

    @task.blockable(needs=Dependency("board_metered api", threshold=1, recheck="1h"))
    def shop_in_vain():
        buy(1)
        call("/anything")
        raise Blocked("external_service_unavailable", "It is down.")

    shop_in_vain()
Plan(retry_budget=3, limits={"usd": 4}).apply(metered)
