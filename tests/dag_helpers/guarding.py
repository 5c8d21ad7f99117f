"""The two ways to guard an operator."""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_blocked import Plan, blockable

SETTINGS = {
    # An adopted task pays for each recheck, and a busy machine may let several go by.
    "default_args": {"retries": 20, "retry_delay": timedelta(seconds=1)},
    # All at once, they would take every worker from the other tests, and starve SQLite's writers.
    "max_active_tasks": 3,
}


def both_ways(name):
    """Run a loop's body inside two Dags. It gets the way's name, and what to wrap operator classes in."""
    with DAG(f"{name}_blockable", **SETTINGS):
        yield "blockable", blockable
    with DAG(f"{name}_plan", **SETTINGS) as dag:
        yield "plan", lambda operator: operator
    Plan().apply(dag)
