from airflow.sdk import DAG, task

with DAG("stock") as dag:
    task(lambda: None, task_id="noop")()
