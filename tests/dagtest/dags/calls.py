from airflow.sdk import DAG, task
from outside import call

from airflow_blocked import Dependency, Retry

with DAG("one_call"):

    @task.blockable(retry=Retry(attempts=2, delays=0))
    def work():
        return call("/work")

    work() >> task(lambda: None, task_id="after")()

with DAG("shared"):
    task.blockable(lambda: call("/work"), task_id="work", needs=Dependency("vendor", threshold=1))()

with DAG("siblings"):
    task.blockable(lambda: call("/work"), task_id="work")()
    task(lambda: None, task_id="first")() >> task(lambda: call("/mend"), task_id="second")()
