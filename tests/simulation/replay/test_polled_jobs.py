"""A body that polls with a step, and raises ``Blocked`` until the job is done."""

from datetime import timedelta

import pytest

from airflow_blocked import Blocked, effect, step
from tests.dag_helpers.replays import elapsed, one_task, world


@step
def start_job():
    world.call("start")
    return elapsed()


@step
def status(started):
    return "done" if elapsed() - started >= timedelta(minutes=20) else "running"


@pytest.mark.parametrize("every_check", [False, True])
def test_a_job_that_a_step_started_is_not_started_anew_at_every_recheck(simulate, every_check):
    def body():
        job = start_job()
        if status(job) != "done":
            raise Blocked("missing_input", "The job is running.")

    run = simulate(one_task(body), every_check=every_check, stop_after="2h")
    assert run.state == "success"
    assert run.elapsed < timedelta(minutes=30)
    assert len(world.got("start")) <= 4


def test_a_status_that_went_into_an_effect_is_kept_and_the_block_says_so(simulate):
    @effect(key="{state}")
    def report(state):
        world.call("report", state)

    def body():
        state = status(timedelta())
        report(state)
        if state != "done":
            raise Blocked("missing_input", "The job is running.")

    run = simulate(one_task(body), stop_after="30m")
    assert (run.reasons, world.got("report")) == ({"work": "missing_input"}, ["running"])
    assert "Step status keeps its old result" in run.timeline
