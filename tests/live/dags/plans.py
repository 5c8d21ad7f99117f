from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.sdk import DAG, BaseOperator, task, task_group
from outside import call

from airflow_blocked import CredentialTrigger, GateOperator, Plan, Retry, SignalTrigger, WaitTimeout, wait_for


def calling(name, **settings):
    return task.blockable(
        lambda: call(f"/{name}"), task_id=name, retry=Retry(attempts=2, delays=1), **settings
    )()


with DAG("graph"):

    @task_group
    def lane(number):
        fetch = task.blockable(lambda number: call("/fetch", number=number), task_id="fetch")(number)
        fetch >> task(lambda: None, task_id="store")()

    lanes = lane.expand(number=[0, 1])
    lanes >> task(lambda: None, task_id="report")()

for dag_id, plan in {"two_branches": Plan(), "fail_fast": Plan(fail_fast=True)}.items():
    with DAG(dag_id) as dag:
        left, right = calling("left"), calling("right")
        left >> calling("after_left")
        right >> calling("after_right") >> calling("cleanup").as_teardown()
        calling("parked")
    plan.apply(dag)

with DAG("single"):
    calling("work")


class OwnSignal(BaseOperator):
    def execute(self, context):
        self.defer(trigger=SignalTrigger("go"), method_name="heard")

    def heard(self, context, event):
        return event


with DAG("signals"):

    @task.blockable
    def listen():
        try:
            wait_for("never", timeout=1)
        except WaitTimeout:
            return [wait_for("go"), wait_for("early")]

    listen()
    GateOperator(task_id="gate", until=SignalTrigger("go"))
    OwnSignal(task_id="unguarded")

with DAG("gates"):
    GateOperator(task_id="time", until="1h")
    GateOperator(task_id="soon", until=2)
    GateOperator(task_id="predicate", until=lambda: call("/open"), reason="resource_capacity")
    GateOperator(task_id="trigger", until=CredentialTrigger(variables="gate_key", interval=1))
    GateOperator(
        task_id="inline", until=CredentialTrigger(variables="gate_key", interval=2), park="reschedule"
    )

with DAG("someone_elses"):
    DateTimeSensorAsync(task_id="sensor", target_time="2020-01-01T00:00:00+00:00", end_from_trigger=True)
