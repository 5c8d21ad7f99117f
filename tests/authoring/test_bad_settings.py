"""A bad setting fails when the Dag is parsed, and names the value and the fix."""

from datetime import datetime

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, dag, task

from airflow_blocked import (
    BlockablePythonOperator,
    Blocked,
    CredentialTrigger,
    Dependency,
    Escalation,
    GateOperator,
    HttpHealthTrigger,
    Plan,
    Retry,
    blockable,
)

CASES = [
    (lambda: Retry(attempts=0), "attempts=0", "from 1"),
    (lambda: Retry(attempts=True), "attempts=True", "whole number"),
    (lambda: Retry(delays=["1m", "soon"]), "delays='soon'", "'5m'"),
    (lambda: Retry(delays=[]), "delays=[]", "at least one"),
    (lambda: Retry(jitter=20), "jitter=20", "from 0 to 1"),
    (lambda: Retry(crashes=-1), "crashes=-1", "from 0"),
    (lambda: Retry(non_retryable="KeyError"), "'KeyError'", "exception classes"),
    (lambda: Retry(on_fatal="hold"), "on_fatal='hold'", "'block'"),
    (lambda: Retry.exponential("1h", cap="1m"), "cap='1m'", "Raise the cap"),
    (lambda: Plan(retry_budget=-1), "retry_budget=-1", "from 0"),
    (lambda: Plan(timeout="1 fortnight"), "timeout='1 fortnight'", "'2d'"),
    (lambda: Plan(timeout=0), "timeout=0", "above zero"),
    (lambda: Plan(fail_fast="yes"), "fail_fast='yes'", "True"),
    (lambda: Plan(on_exhausted="ask"), "on_exhausted='ask'", "'block'"),
    (lambda: Plan(default_retry=3), "default_retry=3", "Retry(...)"),
    (lambda: Plan().apply(dag(lambda: None)), "<function", "apply(my_dag())"),
    (lambda: Plan().apply(Plan().apply(DAG("twice"))), "'twice'", "in one"),
    (lambda: Dependency(" "), "name=' '", "printable text"),
    (lambda: Dependency("x", rate=5), "rate=5", "'5/s'"),
    (lambda: Dependency("x", rate="0/s"), "rate='0/s'", "above zero"),
    (lambda: Dependency("x", threshold=0), "threshold=0", "from 1"),
    (lambda: Dependency("x", concurrency=0), "concurrency=0", "from 1"),
    (lambda: Dependency("x", probe=HttpHealthTrigger), "probe=<class", "HttpHealthTrigger(...)"),
    (lambda: Escalation("ops", sla="-1h"), "sla='-1h'", "'1h30m'"),
    (lambda: Escalation("ops", "1h", notify="#ops"), "notify='#ops'", "function"),
    (lambda: Escalation("ops", "1h", then="cfo"), "then='cfo'", "Escalation(...)"),
    (lambda: Blocked("tired", "no"), "'tired'", "'missing_input'"),
    (lambda: Blocked("missing_input", "no", until=datetime(2030, 1, 1)), "2030", "tzinfo="),
    (lambda: Blocked("missing_input", "no", until="noon"), "until='noon'", "datetime"),
    (lambda: GateOperator(task_id="gate", until="noon"), "until='noon'", "'5m'"),
    (lambda: GateOperator(task_id="gate", until=1, reason="why"), "'why'", "'missing_input'"),
    (lambda: HttpHealthTrigger("x", interval=0), "interval=0", "above zero"),
    (lambda: CredentialTrigger(), "connections", "at least one"),
    (lambda: blockable(print), "print", "@task.blockable"),
    (lambda: task.blockable("payments"), "by name", "needs="),
]
NODE_CASES = [
    ({"needs": 7}, "7", "Dependency(...)"),
    ({"ready": True}, "ready=True", "without calling it"),
    ({"retry": 3}, "retry=3", "Retry(...)"),
    ({"retry": Retry(), "retries": 2}, "not both", "attempts=n + 1"),
    ({"escalation": "ops"}, "escalation='ops'", "Escalation(...)"),
    ({"total_timeout": "long"}, "total_timeout='long'", "'5m'"),
    ({"max_blocked": -1}, "max_blocked=-1", "above zero"),
    ({"checkpoint_key": 7}, "checkpoint_key=7", "function"),
    ({"classify": "x"}, "classify='x'", "function"),
    ({"park": "sleep"}, "park='sleep'", "'reschedule'"),
]
FORMS = {
    "decorator": lambda **given: task.blockable(**given),
    "python": lambda **given: BlockablePythonOperator(task_id="t", python_callable=print, **given),
    "any": lambda **given: blockable(BashOperator)(task_id="t", bash_command="true", **given),
    "mapped": lambda **given: blockable(BashOperator).partial(task_id="t", **given),
}


@pytest.mark.parametrize(("build", "value", "fix"), CASES, ids=[value for _, value, _ in CASES])
def test_a_bad_setting_names_the_value_and_the_fix(build, value, fix):
    with pytest.raises((TypeError, ValueError)) as caught:
        build()
    assert value in str(caught.value)
    assert fix in str(caught.value)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("given", "value", "fix"), NODE_CASES, ids=["+".join(c[0]) for c in NODE_CASES])
def test_a_bad_node_setting_is_refused_in_every_form(form, given, value, fix):
    with DAG("bad"), pytest.raises((TypeError, ValueError)) as caught:
        FORMS[form](**given)
    assert value in str(caught.value)
    assert fix in str(caught.value)
