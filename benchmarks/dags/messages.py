import os
from urllib.request import Request, urlopen

from airflow.sdk import DAG, task

from airflow_blocked import Blocked, Escalation


def page(event):
    urlopen(
        Request(f"{os.environ['SERVICE_URL']}/page", data=event.model_dump_json().encode()), timeout=60
    ).close()


# Due 5 s after the block, when the task has only just stopped, and then 20 s and 60 s after each level.
levels = Escalation("first", "20s", page, Escalation("second", "60s", then=Escalation("third", "1h")), "5s")

with DAG("messages"):

    @task.blockable(escalation=levels)
    def work():
        raise Blocked("missing_input", "Never there.", retry_after="1h")

    work()
