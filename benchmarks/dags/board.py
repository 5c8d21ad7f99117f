from airflow.sdk import DAG, task

from airflow_blocked import Blocked

with DAG("board"):

    @task.blockable
    def load():
        raise Blocked("missing_input", "The file has not come.", retry_after="12h")

    load()
