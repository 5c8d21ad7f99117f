"""
A task that blocks once and goes on. It needs nothing but Airflow:

    airflow dags test first_block
"""

from airflow.sdk import dag, task

from airflow_blocked import Blocked


@dag(doc_md=__doc__, default_args={"owner": "reporting"})
def first_block():
    @task.blockable
    def fetch_report(task_state_store=None):
        # Stands in for a system that has no report the first time that it is asked.
        if not task_state_store.get("asked"):
            task_state_store.set("asked", True)
            raise Blocked("missing_input", "The report is still being made.", retry_after="3s")
        return "42 orders"

    @task
    def publish(report):
        print(f"Today: {report}")

    publish(fetch_report())


first_block()
