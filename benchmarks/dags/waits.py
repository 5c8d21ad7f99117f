import time

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from airflow_blocked import approve, restore, save

WORK = {
    "save": lambda number: save("next", number + 1),
    "save of a growing list": lambda number: save("seen", ["x" * 100] * number),
    "approval": lambda number: approve("go", subject=f"Go on with {number}?"),
}

with DAG("waits"):

    @task.blockable
    def loop(dag_run=None, ti=None):
        start = time.perf_counter()
        for number in range(restore("next", 0), dag_run.conf["count"]):
            WORK[dag_run.conf["work"]](number)
        ti.xcom_push("seconds", time.perf_counter() - start)
        raise AirflowFailException("A success would drop the journal before its size is taken.")

    loop()
