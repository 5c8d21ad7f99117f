import tangle
from airflow.sdk import DAG, task


def count(inputs):
    return len(inputs)


def build(size, decorator=task.blockable):
    with DAG("sums") as dag:
        tangle.link(size, lambda name, inputs: decorator(count, task_id=name)(inputs))
    return dag
