from airflow.sdk import DAG, chain, task

with DAG("stock") as dag:
    chain(*(task(lambda: None, task_id=f"noop_{n}")() for n in range(6)))
