from airflow.sdk import DAG, chain, task

with DAG("guarded") as dag:
    chain(*(task.blockable(lambda: None, task_id=f"noop_{n}")() for n in range(6)))
