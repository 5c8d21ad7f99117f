import json
import threading
from collections import Counter
from itertools import pairwise

import pytest

from harness.client import PARKED
from harness.service import Answer, throttled


@pytest.mark.everywhere
def test_rate_limits_hold_no_worker_and_spend_no_retry(start, service):
    service.script("/work", *[throttled(20)] * 5, 200)
    run = start("two_attempts")

    run.wait_for("work", *PARKED)
    (block,) = run.blocks()
    assert (block["state"], block["reason"], block["owner"]) == ("blocked", "external_rate_limit", "data")
    assert block["since"] < block["next_check_at"] < block["sla_at"]
    assert run.xcom("work", "blocked_checkpoint")["blocked_reason"] == "external_rate_limit"

    assert run.wait() == "success"
    calls = service.calls("/work")
    assert len(calls) == 6
    assert min(after.at - before.at for before, after in pairwise(calls)) >= 20
    assert run.tries() == {1}
    assert run.launches() == 6
    assert run.blocks() == []
    assert service.calls("/retried") == service.calls("/failed") == []
    assert run.xcom("work", "blocked_checkpoint")["blocked_reason"] is None
    assert f"Blocked [{block['id']}] on external_rate_limit: HTTPError: HTTP Error 429" in run.log()
    assert "Owner: data." in run.log()


def test_an_outage_can_park_as_a_reschedule(start, service):
    service.script("/work", 503)
    run = start("rescheduled")
    run.wait_for("work", "up_for_reschedule")
    assert run.blocks()[0]["reason"] == "external_service_unavailable"
    service.script("/work", 200)
    assert run.wait() == "success"
    assert run.tries() == {1}


def test_a_server_error_is_retried_and_callbacks_see_the_real_counts(start, service):
    service.script("/work", 500)
    run = start("native_retries")
    assert run.wait() == "failed"
    assert len(service.calls("/work")) == 3
    run.until(lambda: service.calls("/failed"), "the callback")
    seen = [
        (c.path, c.query["try_number"], c.query["max_tries"], c.query["retries"])
        for c in service.calls()
        if c.query
    ]
    assert seen == [("/retried", "1", "2", "2"), ("/retried", "2", "2", "2"), ("/failed", "3", "2", "2")]
    assert "HTTPError" in service.calls("/failed")[0].query["error"]
    assert run.show("work")["ending"] == "attempts"


def test_a_bad_request_fails_at_once(start, service):
    service.script("/work", 400)
    run = start("two_attempts")
    assert run.wait() == "failed"
    assert len(service.calls("/work")) == 1
    assert run.xcom("work", "blocked_checkpoint")["blocked_reason"] == "non_retryable_error"


def test_a_refused_login_is_rechecked_once_and_then_waits_for_a_person(airflow, start, service):
    service.script("/work", 401)
    run = start("two_attempts")
    run.until(lambda: len(service.calls("/work")) == 2, "the recheck")
    run.wait_for("work", *PARKED)
    (block,) = run.blocks()
    assert (block["reason"], block["next_check_at"]) == ("credential_or_permission_missing", None)

    service.script("/work", 200)
    assert airflow.cli("resume", block["id"]) == "Resumed work.\n"
    assert run.wait() == "success"
    assert len(service.calls("/work")) == 3
    with pytest.raises(SystemExit, match=f"Block {block['id']} ended at"):
        airflow.cli("resume", block["id"])


def test_a_gateway_error_on_a_write_also_spends_an_attempt(start, service):
    service.script("/work", 502)
    run = start("two_attempts", method="POST")
    assert run.wait() == "failed"
    first, second = service.calls("/work")
    assert second.at - first.at >= 10


@pytest.mark.everywhere
def test_racing_tasks_get_exactly_the_plans_retries(start, service):
    service.script("/work", 500)
    run = start("shared_budget")
    assert run.wait() == "failed"
    assert len(service.calls("/work")) == 13
    assert sum(task.try_number - 1 for task in run.tasks().values()) == 3
    assert all("retry budget is spent (retry_budget=3)" in node["note"] for node in run.show()["nodes"])
    assert "retry_budget=3" in run.log()


@pytest.mark.everywhere
def test_a_kill_is_a_crash_and_no_retry(start, service):
    service.script("/work", Answer(body="die"), 500, 200)
    run = start("one_crash")
    assert run.wait() == "success"
    node = run.show("work")
    assert (node["crashes"], node["retries"]) == (1, 1)


def test_a_task_that_always_dies_still_ends(start, service):
    service.script("/work", Answer(body="die"))
    run = start("one_crash")
    assert run.wait() == "failed"
    assert len(service.calls("/work")) == 2
    assert (run.show("work")["ending"], run.show("work")["retries"]) == ("crashes", 0)
    assert len(run.until(lambda: service.calls("/failed"), "the callback")) == 1


@pytest.mark.parametrize("dag_id", ["template_typo", "bad_result"])
def test_errors_outside_the_body_keep_to_the_budget(start, service, dag_id):
    run = start(dag_id)
    assert run.wait() == "failed"
    assert run.tasks()["work"].try_number == 2
    assert len(run.until(lambda: service.calls("/failed"), "the callback")) == 1
    assert run.show("work")["state"] == "failed"


def test_short_blocks_cause_no_false_failure(start, service):
    seen, lock = Counter(), threading.Lock()

    def four_times_each(call):
        with lock:
            seen[call.query["number"]] += 1
            return throttled(1) if seen[call.query["number"]] <= 4 else 200

    service.script("/work", four_times_each)
    run = start("many_short_blocks")
    assert run.wait() == "success"
    assert {task.try_number for task in run.tasks().values()} == {1}
    assert len(service.calls("/work")) == 250
    assert run.select("id", "log", "and event = 'state mismatch'") == []


def test_a_fatal_error_can_be_held_for_a_person_who_fails_it(airflow, start, service):
    service.script("/work", 422)
    run = start("hold_fatal")
    run.wait_for("work", *PARKED)
    assert run.blocks()[0]["reason"] == "non_retryable_error"
    airflow.cli("fail", *run.ids, "work", "-m", "wrong order")
    assert run.wait() == "failed"
    assert len(service.calls("/work")) == 1
    assert "wrong order" in run.until(lambda: service.calls("/failed"), "the callback")[0].query["error"]
    assert json.loads(run.select("extra", "log", "and event = 'blocked.fail'")[0].extra)["result"].startswith(
        "Failed work"
    )


def test_a_spent_budget_can_ask_for_more(airflow, start, service):
    service.script("/work", 500)
    run = start("ask_for_more")
    run.wait_for("work", *PARKED)
    (block,) = run.blocks()
    assert block["reason"] == "policy_guardrail"

    airflow.cli("resume", block["id"])
    run.until(lambda: len(service.calls("/work")) == 2, "the one retry")
    run.wait_for("work", *PARKED)
    service.script("/work", 500, 200)
    airflow.cli("budget", *run.ids, "--add-retries", "2")
    assert run.wait() == "success"
    assert len(service.calls("/work")) == 4
    assert airflow.blocked("budget", *run.ids)["retries_spent"] == 3


@pytest.mark.parametrize(
    ("dag_id", "status", "ending"),
    [
        ("short_block", 503, "max_blocked"),
        ("short_total", 500, "total_timeout"),
        ("own_policy", 500, "not_retryable"),
    ],
)
def test_no_wait_is_endless(start, service, dag_id, status, ending):
    service.script("/work", status)
    run = start(dag_id)
    assert run.wait() == "failed"
    assert run.show("work")["ending"] == ending


def test_a_plans_timeout_ends_every_node_but_teardowns(start, service):
    release = threading.Event()
    service.script("/work", throttled(3600))
    service.script("/hang", lambda call: release.wait(600) and 200)
    run = start("plan_timeout")
    state = run.wait()
    release.set()
    assert state == "failed"
    assert run.states() == {
        "parked": "failed",
        "running": "failed",
        "after": "upstream_failed",
        "cleanup": "success",
    }
    assert run.show("parked")["ending"] == run.show("running")["ending"] == "plan_timeout"


@pytest.mark.everywhere
def test_a_clear_gives_a_fresh_budget(start, service):
    service.script("/work", 500, 500, 500, 200)
    run = start("two_attempts")
    assert run.wait() == "failed"
    run.clear("work")
    assert run.wait() == "success"
    assert run.show("work")["retries"] == 1
