import time
import tracemalloc

import records
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from airflow_blocked import Retry, restore, save, step

order, review = step(records.order), step(records.review)
# The last step before an error is refreshed. This one stands in for the loop's.
finish = step(lambda: None)

with DAG("steps"):

    @task.blockable(retry=Retry(attempts=2, delays="1s"))
    def loop(dag_run=None, ti=None):
        """The first try makes the steps, and the second replays them in a new process."""
        if dag_run.conf["trace"]:
            tracemalloc.start()
        start = time.perf_counter()
        live = restore("live")  # Reads the journal.
        for number in range(dag_run.conf["count"]):
            review(number, records.DOCUMENT) if dag_run.conf["large"] else order(number)
        save("flushed", True)
        cost = {"seconds": time.perf_counter() - start, "bytes": tracemalloc.get_traced_memory()[1]}
        if live is None:
            save("live", cost)
            finish()
            raise RuntimeError("Replay it.")
        assert not records.made
        ti.xcom_push("costs", [live, cost])
        raise AirflowFailException("A success would drop the journal before its size is taken.")

    loop()
