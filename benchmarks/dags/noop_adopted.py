from airflow.sdk import DAG, chain, task

from airflow_blocked import Plan

with DAG("adopted") as dag:
    chain(*(task(lambda: None, task_id=f"noop_{n}")() for n in range(6)))
Plan(retry_budget=10, timeout="1h").apply(dag)
