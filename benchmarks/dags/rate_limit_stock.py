import os
from datetime import timedelta
from urllib.request import urlopen

from airflow.sdk import DAG, task

with DAG("pooled"):

    @task(pool="service", retries=50, retry_delay=timedelta(seconds=10))
    def work(number):
        urlopen(f"{os.environ['SERVICE_URL']}/work", timeout=60).close()

    work.expand(number=list(range(200)))
