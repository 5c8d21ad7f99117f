from datetime import timedelta

from airflow.sdk import DAG, task
from outside import call, conf, die, pager

from airflow_blocked import (
    ApprovalGateOperator,
    Blocked,
    Dependency,
    Escalation,
    Plan,
    Rejected,
    Retry,
    approve,
    step,
)

team, boss = pager("team"), pager("boss")
chain = Escalation("team", "60s", team, then=Escalation("boss", "1h", boss), notify_after=0)


def work():
    if call("/work") == "die":
        die()


def one_task(dag_id, body=work, plan=None, **settings):
    with DAG(dag_id) as dag:
        task.blockable(body, task_id="work", retry=Retry(attempts=2, delays=1), **settings)()
    globals()[f"dag_{dag_id}"] = plan.apply(dag) if plan else dag


async def async_pager(event):
    pager("async")(event)


one_task("escalating", escalation=chain)
one_task("quiet_at_first", escalation=Escalation("team", "1h", team, notify_after="1h"))
one_task(
    "two_notifiers",
    escalation=Escalation("team", "1h", [team, async_pager], notify_after=0),
    execution_timeout=timedelta(seconds=12),
)
one_task(
    "nearest", plan=Plan(escalation=Escalation("plan", "1h", boss)), escalation=Escalation("node", "1h", team)
)
one_task("out_of_budget", plan=Plan(retry_budget=0, escalation=chain))


def made_in_the_body():
    call("/work")
    escalation = Escalation("made", "1h", team, notify_after="25s")
    raise Blocked("missing_input", "Not yet.", retry_after="1h", escalation=escalation)


one_task("own_escalation", made_in_the_body)

with DAG("many_behind_one"):
    vendor = Dependency(
        "paged", escalation=Escalation("team", "20s", team, Escalation("boss", "1h", boss), 0)
    )
    task.blockable(lambda number: call("/work"), task_id="work", needs=vendor).expand(number=list(range(100)))

with DAG("adopted_and_heard") as adopted_and_heard:
    task(lambda: call("/send", "POST") and call("/work"), task_id="work")()
Plan(escalation=chain).apply(adopted_and_heard)


def two_questions():
    first = approve(
        "amount",
        subject=f"Pay {call('/amount')}?",
        body="For order 7",
        approvers=conf("approvers"),
        escalation=Escalation("team", "1h", team),
    )
    try:
        approve("second", subject="And a tip?")
    except Rejected as no:
        return [first.by, first.comment, no.comment]


one_task("questions", two_questions)


@step
def quote():
    return call("/quote")


def both_kinds_of_question():
    from airflow.providers.standard.operators.hitl import request_input

    quote()
    (size,) = request_input(subject="Which size?", options=["Small", "Large"])["chosen_options"]
    approve("ship", subject=f"Ship {size}?")
    call("/work")
    return size


one_task("both_kinds_of_question", both_kinds_of_question)

with DAG("approval_gate"):
    ApprovalGateOperator(task_id="work", subject="Ship {{ run_id }}?", timeout="15s")

with DAG("raced"):

    @task.blockable
    def ask(number):
        try:
            return approve("race", timeout="1h") and "approved"
        except Rejected:
            return "timed_out"

    ask.expand(number=list(range(100)))
