"""Dags that run both on a real Airflow and in a simulation. Their faults come from the fake service."""

from airflow.sdk import DAG, task
from outside import call

from airflow_blocked import Escalation, Plan, Retry, approve, effect, step


@step
def quote(order):
    return call("/quote", order=order)


def refund(order):
    call("/refund", order=order)


@effect(key="{order}", undo=refund)
def pay(order):
    return call("/pay", order=order)


with DAG("compared_saga") as saga:

    @task.blockable(retry=Retry(attempts=2, delays=1))
    def buy():
        quote(1)
        return [pay(1), pay(2)]

    @task.blockable(retry=Retry(attempts=2, delays=1))
    def ship(receipts):
        call("/ship")

    ship(buy()) >> task(lambda: None, task_id="thank")()

Plan(compensate=True).apply(saga)

with DAG("compared_approval") as approval:
    finance = Escalation("finance", "1h", notify=lambda event: call("/told", kind=event.kind))

    @task.blockable(retry=Retry(delays=1))
    def order(number):
        quote(number)
        approve("order", escalation=finance)
        return pay(number)

    order.expand(number=[1])

with DAG("compared_adoption") as adoption:
    load = task(lambda: call("/load"), task_id="load", retries=2, retry_delay=1)()
    skipped, taken = (task(lambda: call("/after"), task_id=name)() for name in ("skipped", "taken"))
    load >> task.branch(lambda: "taken", task_id="choose")() >> [skipped, taken]

Plan().apply(adoption)
