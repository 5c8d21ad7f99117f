import json
import threading
from contextlib import contextmanager

import pytest

from harness.service import Answer, throttled

pytestmark = pytest.mark.xdist_group("platform")


@contextmanager
def without(airflow, part):
    airflow.stack.stop([part])
    try:
        yield
    finally:
        airflow.stack.start([part])


def events(service, path):
    return [json.loads(call.body) for call in service.calls(path)]


def block_ids(run, condition="1 = 1"):
    query = (
        "select b.id from blocked_block b join blocked_node n on n.id = b.node_id "
        f"join blocked_plan p on p.id = n.plan_id where p.run_id = :id and {condition}"
    )
    return [row.id for row in run.airflow.sql(query, id=run.run_id)]


def shown_as(run, message):
    rows = run.until(lambda: [row for row in run.blocks() if row["message"] == message], message)
    return rows[0]["reason"]


def test_a_triggerer_that_stops_is_shown_and_costs_nothing(airflow, start, service):
    service.script("/file", Answer(body=False))
    service.script("/watch", 404)
    service.script("/work", throttled(15), 200)
    watched = start("watched")
    watched.until(lambda: service.calls("/watch"), "the trigger")

    with without(airflow, "triggerer"):
        rescheduled, own = start("work"), start("own_trigger")
        rescheduled.wait_for("work", "up_for_reschedule")
        own.wait_parked()
        assert shown_as(own, "No triggerer is running.") == "resource_capacity"
        assert rescheduled.wait() == "success"
    assert own.wait() == "success"

    # A second copy of the trigger fires while the first runs on.
    watched.wait_parked()
    launches = watched.launches()
    wake = "update task_instance set state = 'scheduled', trigger_id = null where run_id = :id"
    airflow.sql(f"{wake} and state = 'deferred'", id=watched.run_id)
    watched.until(lambda: watched.launches() > launches, "the stray wake")
    service.script("/file", Answer(body=True))
    service.script("/watch", 200)
    assert watched.wait() == "success"
    assert len(block_ids(watched)) == 1
    assert [event["kind"] for event in events(service, "/team")] == ["blocked", "cleared"]


def test_a_probe_that_hogs_the_triggerer_holds_up_nobody_else(start, service):
    release, seen = threading.Event(), set()
    service.script("/file", Answer(body=False))
    service.script("/watch", lambda call: release.wait(600) and 404)
    service.script(
        "/work",
        lambda call: 200 if call.query["number"] in seen else seen.add(call.query["number"]) or throttled(11),
    )
    hog = start("hogged")
    hog.until(lambda: service.calls("/watch"), "the probe to take the triggerer's loop")
    state = start("others").wait()
    release.set()
    assert state == "success"


def test_a_task_stuck_in_queued_is_shown_and_put_back(airflow, start, service, fallback):
    impatient = {
        "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "25",
        "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "2",
        "AIRFLOW__SCHEDULER__NUM_STUCK_IN_QUEUED_RETRIES": "0",
    }
    with without(airflow, "worker"):
        with without(airflow, "scheduler"):
            airflow.stack.env.update(impatient)
        run = start("work")
        assert shown_as(run, "No worker has taken the task from its queue.") == "resource_capacity"
        run.until(lambda: run.tasks()["work"].try_number == 2, "the task to be put back")
        with without(airflow, "scheduler"):
            for name in impatient:
                del airflow.stack.env[name]
    assert run.wait() == "success"
    node = run.show("work")
    assert (len(service.calls("/work")), node["retries"], service.calls("/failed")) == (1, 0, [])
    assert node["crashes"] >= 1
    assert "queue" in [event["subject"] for event in events(fallback, "/told")]


def test_with_no_scheduler_the_stall_is_shown_and_the_fallback_escalates(airflow, start, service, fallback):
    service.script("/work", throttled(3600))
    run = start("escalating")
    run.wait_parked()
    with without(airflow, "scheduler"):
        run.until(lambda: [e for e in events(fallback, "/told") if e["owner"] == "boss"], "the fallback")
        assert shown_as(run, "No scheduler is running.") == "resource_capacity"


def test_an_edited_dag_still_escalates_once_and_a_removed_one_leaves_no_block(airflow, start, service):
    service.script("/work", throttled(3600))
    run = start("escalating")
    run.wait_parked()
    file = airflow.stack.home / "dags" / "troubled.py"
    file.write_text(file.read_text().replace('"1h"', '"2h"'))
    run.until(lambda: service.calls("/boss"), "the escalation")
    run.wait_parked()
    file.unlink()
    run.until(lambda: not block_ids(run, "b.ended_at is null"), "the block to end")
    assert len(service.calls("/boss")) == len(service.calls("/team")) == 1
