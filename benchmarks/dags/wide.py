"""A Dag of stock tasks, of several kinds, in layers of ten."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task


def work(number=0): ...


def alert(context): ...


def build(tasks):
    with DAG("wide", default_args={"retries": 2, "on_failure_callback": alert}) as dag:
        made = []
        for n in range(tasks):
            if n % 20 == 0:
                made.append(task(work, task_id=f"t{n}").expand(number=[1, 2, 3]))
            elif n % 3 == 0:
                made.append(task(work, task_id=f"t{n}")(n))
            elif n % 3 == 1:
                made.append(BashOperator(task_id=f"t{n}", bash_command="echo {{ ds }}"))
            else:
                made.append(PythonOperator(task_id=f"t{n}", python_callable=work))
            if n >= 10:
                made[n - 10] >> made[n]
    return dag
