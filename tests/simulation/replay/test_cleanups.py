"""An effect in a ``finally`` or an ``__exit__`` is made once, when the task really leaves the block."""

from contextlib import contextmanager, suppress

import pytest
from airflow.sdk import task

from airflow_blocked import Retry, effect, sleep, step
from airflow_blocked.ledger import actions
from airflow_blocked.testing import Outage, Resume
from tests.dag_helpers.replays import STOPPED, one_task, pay, world


@effect(key="{table}")
def create(table):
    world.call("create", table)


@effect(key="{table}")
def drop(table):
    world.call("drop", table)


@step
def count(table):
    world.call("count", table)
    return 0 if table in world.got("drop") else 100


class Table:
    def __enter__(self):
        create("scratch")

    def __exit__(self, *error):
        drop("scratch")


@contextmanager
def table():
    create("scratch")
    try:
        yield
    finally:
        drop("scratch")


def in_a_finally():
    create("scratch")
    try:
        rows = count("scratch")
    finally:
        drop("scratch")
    pay(rows)


def in_an_exit():
    with Table():
        rows = count("scratch")
    pay(rows)


def in_a_context_manager():
    with table():
        rows = count("scratch")
    pay(rows)


cleaning_up = pytest.mark.parametrize("body", [in_a_finally, in_an_exit, in_a_context_manager])


@cleaning_up
def test_a_cleanup_waits_for_the_end_of_an_outage(simulate, body):
    run = simulate(one_task(body), Outage(count, "5m"))
    assert (run.state, world.got("pay"), world.got("drop")) == ("success", [100], ["scratch"])


@cleaning_up
def test_a_cleanup_waits_for_a_retry(simulate, body):
    world.fail("count", ValueError("No such column."))
    run = simulate(one_task(body, retry=Retry(attempts=2, delays="20s")))
    assert (run.state, world.got("pay"), world.got("drop")) == ("success", [100], ["scratch"])


@cleaning_up
def test_a_cleanup_is_made_when_the_last_retry_fails(simulate, body):
    world.fail("count", ValueError("No such column."), at=[1, 2, 3])
    run = simulate(one_task(body, retry=Retry(attempts=3, delays="20s")))
    assert (run.state, world.got("pay"), world.got("drop")) == ("failed", [], ["scratch"])


@cleaning_up
def test_a_cleanup_is_made_when_the_body_catches_the_error(simulate, body):
    def catching():
        with suppress(OSError):
            body()

    run = simulate(one_task(catching), Outage(count))
    assert (run.state, world.got("pay"), world.got("drop")) == ("success", [], ["scratch"])


class ClearFailed(Resume):
    def take(self, tx, dag_id, run_id):
        return bool(actions.resume_plan(tx, dag_id, run_id, "tester"))


@cleaning_up
def test_a_task_that_is_cleared_after_its_cleanup_stops_for_a_person(simulate, body):
    with one_task(body, retry=Retry(attempts=1)) as dag:
        # A simulation ends with its run, so this keeps the run open for the clear.
        task.blockable(lambda: sleep("1h"), task_id="idle")()

    world.fail("count", ValueError("No such column."))
    run = simulate(dag, ClearFailed(after="10m"))
    assert (run.reasons, world.got("pay"), world.got("drop")) == (STOPPED, [], ["scratch"])
