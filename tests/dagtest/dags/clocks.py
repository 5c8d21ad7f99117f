from datetime import datetime, timedelta, timezone

from airflow.sdk import DAG, task
from outside import call

from airflow_blocked import GateOperator, Plan, Retry


def work(**settings):
    return task.blockable(lambda: call("/work"), task_id="work", **settings)()


with DAG("slow_retries"):
    work(retry=Retry(attempts=3, delays=("1h", "2h"), jitter=0))

with DAG("native_delay"):
    work(retries=1, retry_delay=timedelta(hours=1))

with DAG("adopted_delay") as adopted_delay:
    task(lambda: call("/work"), task_id="work", retries=1, retry_delay=timedelta(hours=1))()
Plan().apply(adopted_delay)

with DAG("gates"):
    next_year = datetime(datetime.now().year + 2, 1, 1, tzinfo=timezone.utc)
    GateOperator(task_id="a_day", until="1d") >> GateOperator(task_id="a_date", until=next_year)

with DAG("total_timeout"):
    work(total_timeout="150m")

with DAG("plan_timeout") as plan_timeout:
    GateOperator(task_id="gate", until="2h") >> work()
Plan(timeout="270m").apply(plan_timeout)
