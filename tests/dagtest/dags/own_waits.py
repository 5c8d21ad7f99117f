from airflow.providers.http.operators.http import HttpOperator
from airflow.sdk import DAG, task
from custom import SubmitJob, UrlTrigger
from outside import call, conf

from airflow_blocked import Blocked, blockable

with DAG("deferring_into_an_outage"):
    blockable(HttpOperator)(
        task_id="work", http_conn_id="vendor", method="GET", deferrable=True, max_blocked="25s"
    )

with DAG("hook_blocks_on_resume"):
    blockable(SubmitJob)(task_id="work", pre_execute=lambda context: call("/hook"))

with DAG("trigger_fires_too_early"):

    @task.blockable
    def work():
        call("/work")
        raise Blocked("missing_input", "Incomplete.", until=UrlTrigger(conf("url") + "/watch"))

    work()

with DAG("token_in_a_template"):
    task.blockable(lambda token: call("/work"), task_id="work")("{{ var.value.vendor_key }}")
