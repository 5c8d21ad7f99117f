from airflow.sdk import DAG, task, task_group
from outside import call

with DAG("around_a_loop"):

    @task_group
    def again():
        task(lambda: call("/pass"), task_id="work")()

    before, after = (task.blockable(call, task_id=name)(f"/{name}") for name in ("before", "after"))
    before >> again.loop(max_iterations=2) >> after
