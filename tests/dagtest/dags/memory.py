from airflow.sdk import DAG, task
from outside import call

from airflow_blocked import Plan, continue_as_new, restore, step, wait_for


@step
def big(size):
    call("/big")
    return "x" * size


with DAG("large_result"):

    @task.blockable
    def work():
        text = big(5 * 2**20)
        call("/work")
        return len(text)

    work()

with DAG("generations") as generations:

    @task.blockable
    def turn():
        number = restore("number", 1)
        call("/turn", number=number)
        if number < 3:
            continue_as_new(number=number + 1)

    (
        task(lambda: call("/before"), task_id="before")()
        >> turn()
        >> task(lambda: call("/after"), task_id="after")()
    )
Plan().apply(generations)

with DAG("signalled"):
    task.blockable(lambda: call("/got", payload=wait_for("go")), task_id="work")()
