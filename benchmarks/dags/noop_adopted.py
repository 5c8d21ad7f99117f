from airflow.sdk import DAG, task

from airflow_blocked import Plan

with DAG("adopted") as dag:
    task(lambda: None, task_id="noop")()
Plan(retry_budget=10, timeout="1h").apply(dag)
