"""Waiters that depend on what another task, or a person, does."""

from datetime import datetime, timedelta, timezone
from itertools import cycle
from urllib.error import HTTPError

import pytest
from airflow.models.dag import DagModel
from airflow.sdk import DAG, Variable, task
from sqlalchemy import select, update

from airflow_blocked import Dependency, Escalation
from airflow_blocked.ledger import actions
from airflow_blocked.ledger.tables import Block
from airflow_blocked.testing import Outage, Resume
from airflow_blocked.testing.people import Action

START = datetime(2030, 1, 1, tzinfo=timezone.utc)


class Do(Action):
    def __init__(self, work, after):
        super().__init__(None, after)
        self.work = work

    def take(self, tx, dag_id, run_id):
        self.work(tx, dag_id, run_id)
        return True


def pause(is_paused, after):
    return Do(lambda tx, *_: tx.session.execute(update(DagModel).values(is_paused=is_paused)), after)


def as_person(action, after):
    return Do(lambda tx, *run: action(tx, *run, "person"), after)


def status(code):
    return HTTPError("http://vendor", code, "", {}, None)


def elapsed():
    return datetime.now(timezone.utc) - START


def fan(body, size, **settings):
    with DAG("fan") as dag:
        task.blockable(body, task_id="work", **settings).expand(n=list(range(size)))
    return dag


def test_all_go_on_after_a_new_credential_though_the_first_to_try_stumbles(simulate, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "old")
    stumbles = [status(500)]

    def log_in(n):
        if Variable.get("key") == "old":
            raise status(401)
        if stumbles:
            raise stumbles.pop()

    rotate = Do(lambda *_: monkeypatch.setenv("AIRFLOW_VAR_KEY", "new"), "5m")
    assert simulate(fan(log_in, 3), rotate, stop_after="1h").state == "success"


def test_a_service_that_fails_in_two_ways_is_paged_about_once(simulate):
    codes = cycle([429, 529])

    def call(n):
        if elapsed() < timedelta(minutes=30):
            raise status(next(codes))

    run = simulate(fan(call, 1, escalation=Escalation("team", "1h", print)), start=START)
    assert [message.kind for message in run.messages] == ["blocked", "cleared"]


def test_the_all_clear_goes_to_those_who_were_paged(simulate):
    with DAG("two") as dag:
        escalation = Escalation("team", "1h", print)
        task.blockable(lambda: None, task_id="heard", needs="vendor", escalation=escalation)()
        task.blockable(lambda n: None, task_id="unheard", needs="vendor").expand(n=list(range(8)))
    run = simulate(dag, Outage("vendor", "30m"))
    assert [(each.kind, each.owner) for each in run.messages] == [("blocked", "team"), ("cleared", "team")]


def test_a_pause_that_outlasts_max_blocked_fails_no_waiter(simulate):
    dag = fan(lambda n: None, 4, needs="vendor", max_blocked="1h")
    run = simulate(dag, Outage("vendor", "20m"), pause(True, "10m"), pause(False, "2h"))
    assert run.state == "success"


def test_a_suspension_that_outlasts_max_blocked_fails_no_waiter(simulate):
    dag = fan(lambda n: None, 4, needs="vendor", max_blocked="1h", escalation=Escalation("team", "9h", print))
    script = as_person(actions.suspend, "15m"), as_person(actions.resume_plan, "2h")
    run = simulate(dag, Outage("vendor", "2h5m"), *script)
    assert run.state == "success"
    assert [message.kind for message in run.messages] == ["blocked"]


def test_the_turns_of_failed_tasks_go_to_those_behind_them(simulate):
    def fail_all_but_the_last(tx, *_):
        for block in tx.all(select(Block).where(Block.ended_at.is_(None)).order_by(Block.id))[:-1]:
            actions.fail_block(tx, block, "person")

    dag = fan(lambda n: None, 8, needs=Dependency("vendor", rate="1/h"))
    run = simulate(dag, Do(fail_all_but_the_last, "5m"))
    assert run.calls["work"] == 2
    assert timedelta(hours=1) <= run.elapsed < timedelta(hours=2)


def test_a_resumed_task_that_gets_through_ends_the_servers_delay(simulate):
    outage = Outage("vendor", "5m", error=429, retry_after="20h")
    run = simulate(fan(lambda n: None, 3, needs="vendor"), outage, Resume("work[0]", after="10m"))
    assert (run.state, run.elapsed < timedelta(minutes=15)) == ("success", True)


def test_a_task_that_is_suspended_again_before_it_wakes_parks_again(simulate):
    def lift_and_suspend(tx, *run):
        actions.resume_plan(tx, *run, "person")
        actions.suspend(tx, *run, "person")

    script = as_person(actions.suspend, 0), Do(lift_and_suspend, "5m"), as_person(actions.resume_plan, "1h")
    run = simulate(fan(lambda n: None, 1), *script)
    assert (run.state, run.elapsed >= timedelta(hours=1)) == ("success", True)


@pytest.mark.parametrize("bad", [8, 22])
def test_a_bad_item_in_a_released_crowd_fails_alone(simulate, bad):
    def call(n):
        if n == bad:
            raise status(503)

    dag = fan(call, 32, needs="vendor", escalation=Escalation("team", "1h", print))
    run = simulate(dag, Outage("vendor", "20m"), stop_after="3h")
    assert {task: state for task, state in run.states.items() if state != "succeeded"} == {
        f"work[{bad}]": "failed"
    }
    assert sorted(message.kind for message in run.messages) == ["blocked", "cleared", "failed"]
