import tangle
from airflow.sdk import DAG, task

from airflow_blocked import Blocked


@task.blockable
def load(inputs):
    raise Blocked("missing_input", "The file has not come.", retry_after="12h")


for size in (100, 1_000):
    with DAG(f"stuck_{size}"):
        tangle.link(size, lambda name, inputs: load.override(task_id=name)(inputs))
