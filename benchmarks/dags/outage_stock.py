import os
from datetime import timedelta
from urllib.request import urlopen

from airflow.sdk import DAG, task

with DAG("backoff"):

    @task(retries=20, retry_delay=timedelta(seconds=5), retry_exponential_backoff=2)
    def work(number):
        urlopen(f"{os.environ['SERVICE_URL']}/work", timeout=60).close()

    work.expand(number=list(range(100)))
