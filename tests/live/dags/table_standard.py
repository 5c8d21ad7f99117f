"""The Dags behind docs/operators.md, for the standard provider. A file for each keeps imports few."""

import sys

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLEntryOperator
from airflow.providers.standard.operators.python import (
    BranchPythonOperator,
    PythonOperator,
    ShortCircuitOperator,
)
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Param, Variable
from guarding import both_ways
from outside import call

FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


def with_token(variable):
    return call("/python", token=Variable.get(variable))


def empty(task_id):
    return EmptyOperator(task_id=task_id)


# It stays paused, so its runs end when and how the test says.
with DAG("table_child"):
    empty("work")

for way, guard in both_ways("table_standard"):
    guard(BashOperator)(
        task_id="bash",
        bash_command=f"{sys.executable} -c '{FETCH}' \"$URL\"",
        env={"URL": "{{ dag_run.conf.url }}/bash?token={{ var.value.bash_" + way + " }}"},
    )
    guard(PythonOperator)(task_id="python", python_callable=with_token, op_args=[f"python_{way}"])

    branch = guard(BranchPythonOperator)(task_id="branch", python_callable=lambda: call("/branch"))
    branch >> [empty("taken"), empty("not_taken")]
    circuit = guard(ShortCircuitOperator)(task_id="circuit", python_callable=lambda: call("/circuit"))
    circuit >> empty("cut_off") >> EmptyOperator(task_id="cut_off_too", trigger_rule="all_done")

    waiting = {"wait_for_completion": True, "poke_interval": 1}
    for task_id, options in {
        "trigger": {},
        "trigger_wait": waiting,
        "trigger_defer": {**waiting, "deferrable": True},
    }.items():
        guard(TriggerDagRunOperator)(
            task_id=task_id,
            trigger_dag_id="table_child",
            logical_date=None,
            conf={"parent": "{{ run_id }}/{{ task.task_id }}"},
            **options,
        )

    guard(HITLEntryOperator)(task_id="entry", subject="How many?", params={"count": Param(1, type="integer")})
    guard(ApprovalOperator)(task_id="approval", subject="Ship?") >> empty("ship")

    setup = guard(PythonOperator)(task_id="setup", python_callable=lambda: call("/setup"))
    work = guard(BashOperator)(task_id="work", bash_command="false", retries=0)
    teardown = guard(PythonOperator)(
        task_id="teardown", python_callable=lambda made: call("/teardown", made=made), op_args=[setup.output]
    )
    setup >> work >> teardown.as_teardown(setups=setup)
