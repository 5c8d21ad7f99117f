import os
from urllib.request import urlopen

from airflow.sdk import DAG, task

from airflow_blocked import Dependency, HttpHealthTrigger


def work(number):
    urlopen(f"{os.environ['SERVICE_URL']}/work", timeout=60).close()


with DAG("crowd"):
    for name in "abcde":
        needs = Dependency(name, probe=HttpHealthTrigger("service", "health"))
        task.blockable(work, task_id=name, needs=needs).expand(number=list(range(1000)))
