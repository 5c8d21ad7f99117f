from airflow.sdk import DAG, task
from custom import SubmitJob, UrlTrigger
from outside import call, conf

from airflow_blocked import Blocked, blockable, wait_for

with DAG("needs_person"):

    @task.blockable
    def spend():
        raise Blocked("policy_guardrail", "Over the limit.")

    spend()

with DAG("needs_signal"):
    task.blockable(lambda: wait_for("go"), task_id="work")()

with DAG("until_trigger"):

    @task.blockable
    def load():
        if not call("/file"):
            raise Blocked("missing_input", "No file yet.", until=UrlTrigger(conf("url") + "/watch"))

    load()

with DAG("job"):
    blockable(SubmitJob)(task_id="job")
