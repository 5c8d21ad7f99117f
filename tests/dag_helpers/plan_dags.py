"""Dags that `dags test` and the scheduler both run."""

import real_plans
from airflow.sdk import DAG, task
from outside import call, conf, pager
from toolkit import TOOLS, Anything

from airflow_blocked import Escalation, Plan, Retry, load_plan, run_plan


def from_conf(dag_id, policy=None, **options):
    """Runs the plan in the run's conf."""
    with DAG(dag_id) as dag:

        @task
        def planner():
            call("/planner")
            return conf("plan")

        run_plan(planner(), TOOLS, **options)
    return (policy or Plan()).apply(dag)


def ask_the_service(setback):
    call("/setback", setback=setback.model_dump_json())
    return call("/replan")


def paged():
    team = Escalation("team", "1s", notify=pager("page"), notify_after=0)
    return Plan(escalation=team, default_retry=Retry(attempts=2, delays=0))


def real(number, entry):
    plan = real_plans.SAMPLE[number]["plan"]
    if entry == "load":
        return load_plan(plan, Anything(plan), dag_id=f"real_load_{number}")
    with DAG(f"real_run_{number}") as dag:
        run_plan(plan, Anything(plan))
    return dag


def real_ones(*numbers):
    dags = (real(n, entry) for n in numbers if real_plans.SAMPLE for entry in ("load", "run"))
    return {dag.dag_id: dag for dag in dags}
