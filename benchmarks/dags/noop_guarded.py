from airflow.sdk import DAG, task

with DAG("guarded") as dag:
    task.blockable(lambda: None, task_id="noop")()
