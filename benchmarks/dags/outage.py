import os
from urllib.request import urlopen

from airflow.sdk import DAG, task

from airflow_blocked import Dependency, HttpHealthTrigger


def work(number):
    urlopen(f"{os.environ['SERVICE_URL']}/work", timeout=60).close()


for dag_id, needs in {
    "canary": Dependency("canary"),
    "probe": Dependency("probe", probe=HttpHealthTrigger("service", "health")),
}.items():
    with DAG(dag_id):
        numbers = task(lambda dag_run: list(range(dag_run.conf["count"])), task_id="numbers")()
        task.blockable(work, needs=needs).expand(number=numbers)
