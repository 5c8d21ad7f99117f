"""
Refunds two orders through the Connection `vendor`. One is over 500, and waits for a person.

Answer in Airflow's Required Actions, or with `airflow blocked approve`. In a test, script it:
`airflow dags test refund_approval --conf '{"blocked_answers": {"large": "approve"}}'`.
"""

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

from airflow_blocked import Escalation, Plan, approve, effect, step


def tell(event):
    print(event.text)  # Or any Airflow notifier, such as SlackWebhookNotifier.


finance = Escalation(owner="finance", sla="4h", notify=tell, then=Escalation(owner="cfo", sla="8h"))


@step
def quote(order):
    return HttpHook("GET", "vendor").run("order", {"order": order}).json()["total"]


@effect(key="{order}", idempotent=True)
def pay(order, amount, *, idempotency_key):
    headers = {"Idempotency-Key": idempotency_key}
    return HttpHook("POST", "vendor").run(f"refund?order={order}&amount={amount}", headers=headers).json()


@dag(doc_md=__doc__)
def refund_approval():
    @task.blockable(needs="vendor")
    def refund(order):
        amount = quote(order)
        if amount > 500:
            approve("large", subject=f"Refund {amount} for order {order}?", timeout="2d", escalation=finance)
        return pay(order, amount)

    refund.expand(order=[1, 2])


Plan(retry_budget=10).apply(refund_approval())
