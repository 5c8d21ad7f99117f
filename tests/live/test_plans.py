import threading

import pytest

from harness.client import PARKED
from harness.service import Answer, throttled


def test_tasks_behind_a_block_show_its_root_cause(airflow, start, service):
    service.script("/fetch", lambda call: throttled(3600) if call.query["number"] == "1" else 200)
    run = start("graph")
    run.wait_for("lane.store[0]", "success")
    run.wait_for("lane.fetch[1]", *PARKED)
    root, *behind = run.blocks()
    assert [(row["task_id"], row["map_index"], row["reason"]) for row in behind] == [
        ("lane.store", 1, "upstream_dependency"),
        ("report", -1, "upstream_dependency"),
    ]
    assert all("Behind lane.fetch[1], blocked on external_rate_limit" in row["message"] for row in behind)
    with pytest.raises(SystemExit, match=f"Act on {root['id']} instead"):
        airflow.cli("resume", behind[0]["id"])


def test_resume_of_a_failed_plan_runs_only_what_failed_and_what_follows(airflow, start, service):
    service.script("/left", 400, 200)
    run = start("two_branches")
    assert run.wait() == "failed"
    assert run.states()["after_right"] == "success"
    assert airflow.cli("resume", *run.ids).startswith("Cleared 2 tasks")
    assert run.wait() == "success"
    assert [len(service.calls(path)) for path in ("/left", "/after_left", "/right")] == [2, 1, 1]


def test_fail_fast_starts_nothing_more_and_lets_running_tasks_finish(start, service):
    fail, finish = threading.Event(), threading.Event()
    service.script("/left", lambda call: fail.wait(600) and 400)
    service.script("/right", lambda call: finish.wait(600) and 200)
    service.script("/parked", throttled(3600))
    run = start("fail_fast")
    run.wait_for("parked", *PARKED)
    run.until(lambda: service.calls("/right"), "the other branch")
    fail.set()
    run.wait_for("parked", "failed")
    finish.set()
    assert run.wait() == "failed"
    states = {node["task_id"]: node["state"] for node in run.show()["nodes"]}
    assert [states[name] for name in ("left", "right", "after_right", "parked", "cleanup")] == [
        "failed",
        "succeeded",
        "cancelled",
        "cancelled",
        "succeeded",
    ]
    assert service.calls("/after_right") == []


@pytest.mark.everywhere
def test_cancel_ends_everything_but_teardowns(airflow, start, service):
    for path in ("/left", "/right", "/parked"):
        service.script(path, throttled(3600))
    run = start("two_branches")
    run.wait_parked(3)
    airflow.cli("cancel", *run.ids)
    assert run.blocks() == []
    assert run.wait() == "failed"
    assert [node["task_id"] for node in run.show()["nodes"] if node["state"] != "cancelled"] == ["cleanup"]
    with pytest.raises(SystemExit, match="has ended"):
        airflow.cli("cancel", *run.ids)


def test_a_suspended_plan_starts_nothing_until_it_is_resumed(airflow, start, service):
    finish = threading.Event()
    service.script("/left", lambda call: finish.wait(600) and 200)
    run = start("two_branches")
    run.until(lambda: service.calls("/left"), "the first task")
    airflow.cli("suspend", *run.ids)
    finish.set()
    run.wait_for("after_left", *PARKED)
    assert run.show("after_left")["block"]["reason"] == "policy_guardrail"
    assert service.calls("/after_left") == []
    airflow.cli("resume", *run.ids)
    assert run.wait() == "success"


@pytest.mark.parametrize("deed", ["failed", "success", "clear", "delete"])
def test_no_block_is_orphaned(airflow, start, service, deed):
    service.script("/work", throttled(3600), 200)
    run = start("single")
    run.wait_parked()
    block_id = int(run.blocks()[0]["id"][1:])
    if deed == "clear":
        run.clear("work")
    elif deed == "delete":
        # The run, as the scheduler may make a deleted instance anew. REST refuses while it is running.
        airflow.sql("delete from dag_run where run_id = :id", id=run.run_id)
    else:
        run.mark("work", deed)
    query = "select outcome from blocked_block where id = :id"
    outcome = run.until(lambda: airflow.sql(query, id=block_id)[0].outcome, "the block to end")
    assert outcome == {"failed": "marked_failed", "success": "marked_success", "clear": "cleared"}.get(
        deed, "deleted"
    )


def test_a_task_that_airflow_fails_while_parked_comes_back_for_nothing(start, service, fail_falsely):
    service.script("/work", throttled(3600), 200)
    run = start("single")
    run.wait_parked()
    (block,) = run.blocks()
    fail_falsely(run)
    run.until(lambda: run.tasks()["work"][2:4] == ("deferred", 2), "it to park again")
    node = run.show("work")
    assert (node["block"]["id"], node["retries"], node["crashes"]) == (block["id"], 0, 0)
    assert len(service.calls("/work")) == 1


def test_repeated_listener_hooks_change_nothing(airflow, start, service):
    from airflow.models.taskinstance import TaskInstance
    from airflow.utils.session import create_session
    from sqlalchemy import select

    from airflow_blocked.provider.listener import Listener

    def deliver_twice(hook):
        for _ in range(2):
            with create_session() as session:
                hook(session.scalar(select(TaskInstance).where(TaskInstance.run_id == run.run_id)))

    finish = threading.Event()
    service.script("/work", 500, lambda call: finish.wait(600) and 200)
    run = start("single")
    run.until(lambda: len(service.calls("/work")) == 2, "the retry")
    deliver_twice(Listener().on_task_instance_failed)
    assert run.show("work")["state"] == "running"
    finish.set()
    assert run.wait() == "success"
    deliver_twice(Listener().on_task_instance_success)
    deliver_twice(Listener().on_task_instance_failed)
    assert [line["kind"] for line in run.show("work")["history"]] == [
        "started",
        "retry",
        "started",
        "succeeded",
    ]


@pytest.mark.everywhere
def test_signals_reach_waits_gates_and_plain_triggers(airflow, start):
    run = start("signals")
    assert "kept" in airflow.cli("signal", *run.ids, "early")
    run.until(
        lambda: [row["message"] for row in run.blocks()].count("Waiting for the signal 'go'.") == 2, "waits"
    )
    airflow.cli("signal", *run.ids, "go", "--payload", '{"amount": 5}')
    assert run.wait() == "success"
    assert run.xcom("listen") == [{"amount": 5}, None]
    assert run.xcom("gate") == run.xcom("unguarded")["payload"] == {"amount": 5}
    assert airflow.sql("select id from blocked_signal where payload like '%amount%'") == []


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        (["signal", "signals", "nowhere", "go"], "has no run 'nowhere'"),
        (["signal", "signals", "nowhere", "go", "-p", "yes"], "not JSON"),
        (["resume", "b999999"], "No block or cause has the id"),
        (["show", "\x1b[2J"], "No block or cause has the id"),
        (["list", "--reason", "bored"], "'bored' is not a Reason"),
    ],
)
def test_bad_commands_are_refused_with_the_cause(airflow, arguments, refusal):
    with pytest.raises(SystemExit, match=refusal):
        airflow.cli(*arguments)


def test_gates_wait_for_a_time_a_predicate_and_a_trigger(airflow, start, service):
    service.script("/open", Answer(body=False))
    run = start("gates")
    run.wait_for("soon", "success")
    run.wait_parked(4)
    assert {row["task_id"]: row["reason"] for row in run.blocks()} == {
        "predicate": "resource_capacity",
        "trigger": "missing_input",
        "inline": "missing_input",
    }
    assert run.show("time")["state"] == "deferred"
    service.script("/open", Answer(body=True))
    airflow.rest("POST", "/variables", {"key": "gate_key", "value": "1"})
    for gate in ("predicate", "trigger", "inline"):
        run.wait_for(gate, "success")


def test_someone_elses_dag_that_ends_from_its_trigger_still_runs(start):
    assert start("someone_elses").wait() == "success"
