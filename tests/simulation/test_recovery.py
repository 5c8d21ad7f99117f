"""What `make chaos` meets by chance, made certain."""

import time

import pytest
from airflow.sdk import DAG, BaseOperator, Variable, task
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time.comms import ErrorResponse

from airflow_blocked import (
    CredentialTrigger,
    Dependency,
    Escalation,
    GateOperator,
    HttpHealthTrigger,
    SignalTrigger,
)
from airflow_blocked.testing import Outage, Signal


def slow_tasks(needs):
    with DAG("slow") as dag:
        task.blockable(lambda n: time.sleep(240), task_id="work", needs=needs).expand(n=list(range(6)))
    return dag


def test_the_next_level_is_not_paged_about_an_outage_that_is_over(simulate):
    vendor = Dependency("vendor", escalation=Escalation("team", "10m", print, then=Escalation("boss", "1h")))
    run = simulate(slow_tasks(vendor), Outage(vendor, "12m"))
    assert [(message.kind, message.owner) for message in run.messages] == [
        ("blocked", "team"),
        ("cleared", "team"),
    ]


def test_a_second_outage_is_not_held_against_the_probe(simulate):
    vendor = Dependency("vendor", probe=HttpHealthTrigger("vendor"), threshold=1)
    run = simulate(
        slow_tasks(vendor), Outage(vendor, "1m"), Outage(vendor, "10m", after="7m"), every_check=True
    )
    assert run.state == "success"
    assert run.calls["work"] < 6 + 20  # A canary would try every 10 seconds at first.


@pytest.mark.parametrize("where", ["body", "post_execute"])
@pytest.mark.parametrize(
    ("detail", "state"),
    [
        ({"status_code": None, "exception_type": "ConnectError"}, "success"),
        ({"status_code": 500}, "success"),
        ({"status_code": 400}, "failed"),
    ],
)
def test_an_api_server_that_is_down_costs_no_retry(simulate, where, detail, state):
    errors = {where: AirflowRuntimeError(ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail=detail))}

    def fail_once(place):
        if error := errors.pop(place, None):
            raise error

    with DAG("one") as dag:
        hook = {"post_execute": lambda *_: fail_once("post_execute")}
        task.blockable(lambda: fail_once("body"), task_id="work", retries=0, **hook)()
    run = simulate(dag)
    assert (run.state, run.retries) == (state, {"work": 0})


class Listen(BaseOperator):
    def execute(self, context, event=None):
        return event["payload"] if event else self.defer(trigger=SignalTrigger("go"), method_name="execute")


def test_a_signal_that_is_there_already_does_not_wake_a_task_as_it_parks(simulate):
    with DAG("listening") as dag:
        Listen(task_id="listen")
    run = simulate(dag, Signal("go", 5))
    assert run.results == {"listen": 5}
    assert 10 <= run.elapsed.total_seconds() < 20


def test_a_gate_sees_a_credential_that_changed_while_nothing_watched(simulate, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "old")
    watch, watches = CredentialTrigger.run, []

    def break_the_first_watch(trigger):
        watches.append(trigger.baseline)
        if len(watches) == 1:
            monkeypatch.setenv("AIRFLOW_VAR_KEY", "new")
            raise OSError("The triggerer has lost its network.")
        return watch(trigger)

    monkeypatch.setattr(CredentialTrigger, "run", break_the_first_watch)
    with DAG("rotation") as dag:
        GateOperator(task_id="rotated", until=CredentialTrigger(variables="key", changed=True))
    assert simulate(dag, stop_after="10m").state == "success"


def test_a_missing_variable_is_named_in_plain_words(simulate):
    with DAG("plain") as dag:
        task.blockable(
            lambda: Variable.get("key"), task_id="work", escalation=Escalation("team", "1h", print)
        )()
    assert simulate(dag, stop_after="5m").messages[0].message == "Variable 'key' was not found."
