from datetime import timedelta

import httpx
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Connection, task
from custom import SubmitJob
from outside import call, die, reporting

from airflow_blocked import BlockablePythonOperator, Blocked, Plan, Reason, Retry, blockable

for park in ("defer", "reschedule"):
    with DAG(f"job_{park}"):
        blockable(SubmitJob)(task_id="job", park=park)

with DAG("job_interrupted"):
    blockable(SubmitJob)(task_id="job", retry=Retry(delays=1))

with DAG("job_adopted") as job_adopted:
    SubmitJob(task_id="job", retries=1, retry_delay=timedelta(seconds=1))
Plan().apply(job_adopted)


class Subclassed(BlockablePythonOperator):
    def execute(self, context):
        call("/subclassed")
        return super().execute(context)


def classify(error):
    return Blocked(Reason.RESOURCE_CAPACITY, "busy", retry_after=1) if "418" in str(error) else None


with DAG("every_kind"):

    @task.blockable
    async def asynchronous(dag_run=None):
        async with httpx.AsyncClient(trust_env=False) as client:
            return (await client.get(dag_run.conf["url"] + "/async")).raise_for_status().json()

    @task.blockable
    def consuming(items):
        first = items.pop(0)
        call("/consuming")
        return first

    asynchronous()
    consuming([1, 2, 3])
    Subclassed(task_id="subclassed", python_callable=lambda: "done")
    BlockablePythonOperator(
        task_id="classified", python_callable=lambda: call("/classified"), classify=classify
    )
    BlockablePythonOperator.partial(task_id="mapped", python_callable=call, retry=Retry(attempts=1)).expand(
        op_args=[["/mapped"]]
    )

with DAG("not_ready"):

    @task.blockable(
        ready=lambda name: call("/exists", name=name),
        pre_execute=reporting("/hook"),
        on_execute_callback=reporting("/hook"),
    )
    def load(name):
        call("/load")

    load("orders")

with DAG("leaky"):

    @task.blockable
    def leak():
        password = Connection.get("leaky").password
        raise Blocked("policy_guardrail", f"\x1b[31m[bold]\x00 {password} ?api_key=zzz111 " + "x" * 50_000)

    leak()


def adopted(dag_id, plan, retries):
    with DAG(dag_id) as dag:

        @task(retries=retries, retry_delay=timedelta(seconds=1), on_failure_callback=reporting("/failed"))
        def send():
            call("/send", "POST")
            if call("/confirm") == "die":
                die()

        send() >> EmptyOperator(task_id="end")
    return plan.apply(dag)


no_retries = adopted("adopted_no_retries", Plan(), 0)
one_retry = adopted("adopted_one_retry", Plan(), 1)
repeatable = adopted("adopted_repeatable", Plan(default_retry=Retry(delays=1)), 0)

with DAG("adopted_late") as adopted_late:
    Plan(retry_budget=1).apply(adopted_late)
    task(lambda n: call("/work"), task_id="work", retries=5, retry_delay=timedelta(seconds=1)).expand(
        n=[1, 2]
    )
