import os
from urllib.request import urlopen

from airflow.sdk import DAG, task

from airflow_blocked import Dependency


def work(number):
    urlopen(f"{os.environ['SERVICE_URL']}/work", timeout=60).close()


for dag_id, needs in {
    "declared": Dependency("declared", rate="2/s"),
    "undeclared": Dependency("undeclared"),
}.items():
    with DAG(dag_id):
        task.blockable(work, needs=needs).expand(number=list(range(200)))
