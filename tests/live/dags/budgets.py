from datetime import timedelta

from airflow.sdk import DAG, ExceptionRetryPolicy, RetryAction, RetryRule, task
from outside import call, conf, die, reporting

from airflow_blocked import BlockablePythonOperator, Plan, Retry

ALERTS = {"on_failure_callback": reporting("/failed"), "on_retry_callback": reporting("/retried")}


def quick(attempts, **settings):
    return Retry(attempts=attempts, delays=1, **settings)


def work():
    reply = call("/work", conf("method", "GET"))
    if reply == "die":
        die()
    return reply


def one_task(dag_id, plan=None, **settings):
    with DAG(dag_id, default_args={"owner": "data"}) as dag:
        task.blockable(work, **ALERTS, **settings)()
    return plan.apply(dag) if plan else dag


two_attempts = one_task("two_attempts", retry=quick(2))
rescheduled = one_task("rescheduled", retry=quick(2), park="reschedule")
one_crash = one_task("one_crash", retry=quick(2, crashes=1))
native_retries = one_task("native_retries", retries=2, retry_delay=timedelta(seconds=1))
hold_fatal = one_task("hold_fatal", retry=quick(2, on_fatal="block"))
short_block = one_task("short_block", max_blocked="12s")
short_total = one_task("short_total", total_timeout="15s", retry=Retry(delays="1h"))
ask_for_more = one_task("ask_for_more", Plan(retry_budget=0, on_exhausted="block"), retry=quick(5))
own_policy = one_task(
    "own_policy",
    retry=quick(5),
    retry_policy=ExceptionRetryPolicy([RetryRule("urllib.error.HTTPError", RetryAction.FAIL)]),
)

with DAG("shared_budget") as shared_budget:

    @task.blockable(retry=quick(5))
    def item(number):
        call("/work", number=number)

    item.expand(number=list(range(10)))
Plan(retry_budget=3).apply(shared_budget)

with DAG("template_typo"):
    BlockablePythonOperator(
        task_id="work", python_callable=print, op_args=["{{ dss }}"], retry=quick(2), **ALERTS
    )

with DAG("bad_result"):

    @task.blockable(task_id="work", retry=quick(2), **ALERTS)
    def unpushable():
        call("/work")
        return object()

    unpushable()

with DAG("many_short_blocks"):

    @task.blockable
    def flicker(number):
        call("/work", number=number)

    flicker.expand(number=list(range(50)))

with DAG("plan_timeout") as plan_timeout:
    parked = task.blockable(work, task_id="parked")()
    running = task(lambda: call("/hang"), task_id="running")()
    cleanup = task(lambda: call("/cleanup"), task_id="cleanup")().as_teardown()
    [parked, running] >> task(lambda: None, task_id="after")() >> cleanup
Plan(timeout="45s").apply(plan_timeout)
