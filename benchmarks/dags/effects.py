import time

import records
from airflow.sdk import DAG, task

from airflow_blocked import effect

change = effect(key="{number}")(records.order)

with DAG("effects"):

    @task.blockable
    def loop(dag_run=None, task_state_store=None):
        def by_hand(number):
            task_state_store.set(f"order-{number}", {"status": "started"})
            task_state_store.set(f"order-{number}", {"status": "done", "result": records.order(number)})

        def milliseconds(work, number):
            start = time.perf_counter()
            work(number)
            return 1e3 * (time.perf_counter() - start)

        # In turns, so that a change in the machine's load falls on both alike.
        return [[milliseconds(work, n) for work in (change, by_hand)] for n in range(dag_run.conf["count"])]

    loop()
