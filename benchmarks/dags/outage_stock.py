import os
from datetime import timedelta
from urllib.error import HTTPError
from urllib.request import urlopen

from airflow.sdk import DAG, BaseOperator, task
from polling import Healthy


def work(number):
    urlopen(f"{os.environ['SERVICE_URL']}/work", timeout=60).close()


def numbers():
    return task(lambda dag_run: list(range(dag_run.conf["count"])), task_id="numbers")()


class WorkOrDefer(BaseOperator):
    def __init__(self, *, number, **kwargs):
        super().__init__(**kwargs)
        self.number = number

    def execute(self, context, event=None):
        try:
            work(self.number)
        except HTTPError:
            self.defer(trigger=Healthy(f"{os.environ['SERVICE_URL']}/health"), method_name="execute")


with DAG("backoff"):
    task(work, retries=20, retry_delay=timedelta(seconds=5), retry_exponential_backoff=2).expand(
        number=numbers()
    )

with DAG("deferral"):
    WorkOrDefer.partial(task_id="work").expand(number=numbers())
