from datetime import timedelta

from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.sdk import DAG, task

with DAG("unrelated"):
    wait = TimeDeltaSensor(task_id="wait", delta=timedelta(seconds=10), deferrable=True)
    wait >> task(lambda: None, task_id="after")()
