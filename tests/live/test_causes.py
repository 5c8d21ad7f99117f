import base64
import os
import threading
from datetime import datetime
from itertools import pairwise

import pytest

from harness.client import PARKED
from harness.service import Answer, throttled


def dependency(airflow, name):
    return next(row for row in airflow.blocked("dependencies") if row["name"] == name)


def triggers(run):
    return sum(task.trigger_id is not None for task in run.tasks().values())


def test_one_outage_is_one_probe_and_a_gradual_release(airflow, start, service):
    airflow.connect("dead", service.port)
    service.script("/work", 503)
    service.script("/health", 503)
    run = start("dead_service")
    run.wait_parked(50)
    run.until(lambda: triggers(run) == 1 and service.calls("/health"), "one trigger to be left")

    blocks = run.blocks()
    assert len({block["cause"] for block in blocks}) == 1
    row = dependency(airflow, "dead")
    assert (row["breaker"], row["waiting"]) == ("open", 50)
    # Three open the breaker. The others were in flight, and a Dag runs 16 tasks at once.
    assert len(service.calls("/work")) <= 3 + 15

    service.script("/work", 200)
    service.script("/health", 200)
    run.until(lambda: dependency(airflow, "dead")["breaker"] == "closed", "the probe")
    assert run.wait() == "success"
    assert len(service.calls("/work", 200)) == 50
    assert run.launches() < 100  # Most were held back before their first launch.
    released = airflow.sql(
        "select count(*) as size from blocked_block where cause_id = :id "
        "group by next_check_at order by next_check_at",
        id=int(blocks[0]["cause"][1:]),
    )
    assert [wave.size for wave in released if wave.size > 1][1:3] in ([8, 16], [7, 16], [8, 15])


@pytest.mark.everywhere
def test_with_no_probe_the_canary_rotates(start, service):
    service.script("/work", 503)
    run = start("canary")
    run.wait_parked(6)
    before = len(service.calls("/work"))
    run.until(lambda: len(service.calls("/work")) >= before + 3, "three canaries")
    canaries = service.calls("/work")[before : before + 3]
    service.script("/work", 200)
    assert len({call.query["number"] for call in canaries}) == 3
    assert run.wait() == "success"
    assert run.tries() == {1}


def test_one_bad_item_does_not_stop_the_rest(start, service):
    service.script("/work", lambda call: 503 if call.query["number"] == "1" else 200)
    run = start("one_bad_item")
    assert run.wait() == "failed"
    assert [label for label, state in run.states().items() if state != "success"] == ["item[1]"]
    assert run.show("item", 1)["ending"] == "attempts"


def test_a_named_delay_cools_the_dependency_for_other_dags(airflow, start, service):
    service.script("/work", throttled(3600), 200)
    first = start("cool_down")
    first.wait_parked()
    second = start("cool_down_neighbour")
    second.wait_parked()
    assert len(service.calls("/work")) == 1
    (block,) = second.blocks()
    assert (block["reason"], block["cause"]) == ("external_rate_limit", first.blocks()[0]["cause"])

    assert airflow.cli("resume", block["cause"]) == "Resumed 2 tasks.\n"
    assert first.wait() == second.wait() == "success"


def test_the_lead_passes_from_a_paused_dag(airflow, start, service):
    service.script("/work", 503)
    first = start("lead_a")
    first.wait_parked()
    airflow.pause("lead_a")
    second = start("lead_b")
    second.wait_parked()
    service.script("/work", 200)
    assert second.wait() == "success"
    airflow.pause("lead_a", False)
    assert first.wait() == "success"


def test_starts_keep_to_the_rate(start):
    run = start("rated")
    assert run.wait() == "success"
    query = (
        "select went_at from blocked_node n join blocked_plan p on p.id = n.plan_id where run_id = :run_id"
    )
    starts = sorted(
        datetime.fromisoformat(str(row.went_at)) for row in run.airflow.sql(query, run_id=run.run_id)
    )
    assert min((after - before).total_seconds() for before, after in pairwise(starts)) >= 3


@pytest.mark.everywhere
def test_no_more_run_at_once_than_the_concurrency(start, service):
    release = threading.Event()
    service.script("/work", lambda call: release.wait(600) and 200)
    run = start("two_at_once")
    run.wait_parked(4)
    assert {block["reason"] for block in run.blocks()} == {"resource_capacity"}
    assert len(service.calls("/work")) == 2
    release.set()
    assert run.wait() == "success"


def test_a_dead_holders_place_is_freed(start, service):
    service.script("/work", Answer(body="die"), 200)
    run = start("dying_holder")
    run.until(lambda: set(run.states().values()) == {"success", "up_for_retry"}, "the other task to succeed")


def test_a_task_with_several_needs_goes_on_when_all_are_up(airflow, start, service):
    service.script("/work", 503, 200)
    assert start("two_needs").wait() == "success"
    assert dependency(airflow, "left")["breaker"] == dependency(airflow, "right")["breaker"] == "closed"


@pytest.mark.parametrize(
    ("manner", "shown"),
    [
        ("raises", "the probe is broken"),
        ("hangs", "has not fired"),
        ("unserializable", "cannot be serialized"),
    ],
)
def test_a_bad_probe_is_shown_and_a_canary_takes_over(airflow, start, service, manner, shown):
    service.script("/work", 503)
    run = start(f"probe_{manner}")
    run.wait_parked()
    cause = run.blocks()[0]["cause"]
    assert shown in run.until(lambda: airflow.blocked("show", cause)["probe"], "a word on the probe")
    service.script("/work", 200)
    assert run.wait() == "success"


def test_equal_triggers_are_one_cause_whose_lead_is_replaced(airflow, start, service):
    service.script("/file", Answer(body=False))
    service.script("/watch", 404)
    run = start("equal_triggers")
    run.wait_parked(5)
    run.until(lambda: triggers(run) == 1, "one trigger to be left")
    (cause,) = {block["cause"] for block in run.blocks()}

    leader = airflow.blocked("show", cause)["leader"]
    airflow.cli("fail", leader)
    run.until(lambda: "failed" in run.states().values() and triggers(run) == 1, "a new leader")
    service.script("/file", Answer(body=True))
    service.script("/watch", 200)
    run.wait()
    succeeded = [task.map_index for task in run.tasks().values() if task.state == "success"]
    assert len(succeeded) == 4
    assert [run.xcom("item", map_index=index) for index in succeeded] == succeeded


@pytest.mark.everywhere
def test_a_refused_login_is_not_hammered_and_goes_on_when_it_is_mended(airflow, start, service):
    right = "Basic " + base64.b64encode(b"user:right").decode()
    service.script("/login", lambda call: 200 if call.headers["Authorization"] == right else 401)
    airflow.rest("POST", "/pools", {"name": "one_login", "slots": 1})
    airflow.connect("vendor_login", service.port, login="user", password="wrong")
    run = start("logins", conn_id="vendor_login")
    run.wait_parked(8)
    cause = run.blocks()[0]["cause"]
    run.until(lambda: not airflow.blocked("show", cause)["next_check_at"], "the one recheck")
    watchers = int(os.environ.get("TEST_PLATFORM") != "no-triggerer")
    run.until(lambda: set(run.states().values()) <= set(PARKED) and triggers(run) == watchers, "the watch")
    assert {block["resume_condition"] for block in run.blocks()} == {
        "Connection 'vendor_login' changes, or a person resumes it"
    }

    airflow.connect("vendor_login", service.port, login="user", password="right")
    assert run.wait() == "success"
    assert len(service.calls("/login", 401)) <= 4
