"""Which results a body is given when it runs again."""

from datetime import timedelta
from itertools import count

import pytest
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseOperator, task

from airflow_blocked import Blocked, approve, blockable, effect, restore, save, step
from airflow_blocked.testing import Approve, Reject


def one_task(body, **settings):
    with DAG("one") as dag:
        task.blockable(body, task_id="work", **settings)()
    return dag


def blocker(at):
    """Blocks the first time that it is given ``at``."""
    pending = {at}

    def block(number=None):
        if number in pending:
            pending.clear()
            step(lambda: None)()  # So that the step before it is not taken for the cause.
            raise Blocked("missing_input", "Not yet.")

    return block


@pytest.mark.parametrize("blocked_round", range(4))
def test_a_loop_that_goes_on_from_its_cursor_gets_no_result_of_an_earlier_round(simulate, blocked_round):
    queue, stamps, block, handled = count(), count(), blocker(blocked_round), []

    @step
    def take():
        return next(queue)

    @step
    def stamp():
        return next(stamps)

    def body():
        start = restore("round", 0)
        begun = stamp()
        for number in range(start, 4):
            block(number)
            handled.append((begun, take()))
            save("round", number + 1)

    assert simulate(one_task(body)).state == "success"
    assert handled == [(0, 0), (0, 1), (0, 2), (0, 3)]


class Shelf:
    def __init__(self, name):
        self.name = name

    @step
    def read(self):
        return self.name.upper()


def by_closure(name):
    @step
    def read():
        return name.upper()

    return read()


@pytest.mark.parametrize("read", [by_closure, lambda name: Shelf(name).read()])
def test_a_step_gets_its_own_result_though_the_order_of_calls_changes(simulate, read):
    listings, block = iter(["ab", "cba"]), blocker(None)

    def body():
        found = {name: read(name) for name in next(listings)}
        block()
        return found

    run = simulate(one_task(body))
    assert (run.results["work"], run.calls["read"]) == ({"a": "A", "b": "B", "c": "C"}, 3)


def test_effects_that_a_factory_makes_in_a_body_share_no_receipt(simulate):
    def booker(what):
        return effect(key="{trip}")(lambda trip: what)

    run = simulate(one_task(lambda: [booker("hotel")(1), booker("flight")(1)]), stop_after="1h")
    assert run.reasons == {"work": "policy_guardrail"}


def in_a_cursor_loop(send):
    for number in range(restore("next", 0), 3):
        approve("batch", subject="Send the next batch?")
        send(number)
        save("next", number + 1)


@step
def confirm(number):
    approve("batch", subject="Send the next batch?")


def within_steps(send):
    for number in range(3):
        confirm(number)
        send(number)


@pytest.mark.parametrize("loop", [in_a_cursor_loop, within_steps])
def test_a_round_is_not_given_the_approval_of_one_that_the_run_has_skipped(simulate, loop):
    sent = set()
    run = simulate(one_task(lambda: loop(sent.add)), Approve("batch"), Reject("batch#2"))
    assert (run.state, sent) == ("failed", {0})
    assert "rejected" in run.notes["work"]


def test_an_approval_outlasts_the_step_that_asked_for_it(simulate):
    launches, states = count(), iter(["pending", "pending", "done"])

    @step
    def status():
        approve("go")
        return next(states)

    @step
    def with_new_input(launch):
        approve("also")

    def body():
        if status() == "pending":
            raise Blocked("missing_input", "Not yet.")
        with_new_input(next(launches))

    assert simulate(one_task(body), Approve("go"), Approve("also"), stop_after="1h").state == "success"


class Shop:
    made = count()

    def __init__(self, region):
        self.region, self.workdir = region, f"/tmp/{next(self.made)}"

    @effect(key="{order}")
    def notify(self, order, ti=None):
        return self.region


def test_an_object_is_not_given_the_receipt_of_another(simulate):
    run = simulate(one_task(lambda: [Shop("eu").notify(7), Shop("us").notify(7)]), stop_after="1h")
    assert run.reasons == {"work": "policy_guardrail"}


def test_an_attribute_that_is_new_in_each_launch_is_not_other_input(simulate):
    block = blocker(None)
    run = simulate(one_task(lambda ti: [Shop("eu").notify(7, ti), block()][0]), stop_after="1h")
    assert (run.results, run.calls["notify"]) == ({"work": "eu"}, 1)


class Job(BaseOperator):
    def __init__(self, status, **kwargs):
        super().__init__(**kwargs)
        self.status = status

    def execute(self, context, event=None):
        if self.status() != "done":
            self.defer(trigger=TimeDeltaTrigger(timedelta(minutes=1)), method_name="execute")


@pytest.mark.parametrize(
    "waiter",
    [
        lambda status: blockable(Job)(task_id="job", status=status),
        lambda status: blockable(PythonSensor)(
            task_id="job", python_callable=lambda: status() == "done", mode="reschedule"
        ),
    ],
    ids=["deferral", "reschedule"],
)
def test_an_operator_that_waits_on_a_steps_result_asks_again(simulate, waiter):
    answers = iter(["pending", "pending", "done"])

    @step
    def status():
        return next(answers)

    with DAG("waits") as dag:
        waiter(status)
    run = simulate(dag, stop_after="1h")
    assert (run.state, run.calls["status"]) == ("success", 3)


def test_a_step_in_a_readiness_predicate_looks_anew(simulate):
    answers = iter([False, False, True])
    has_landed = step(lambda: next(answers))
    run = simulate(one_task(lambda: None, ready=has_landed), stop_after="1h")
    assert (run.state, run.retries) == ("success", {"work": 0})


def test_a_readiness_predicate_makes_no_change(simulate):
    run = simulate(one_task(lambda: None, ready=effect(key="once")(lambda: True)))
    assert "not in a readiness predicate" in run.notes["work"]
