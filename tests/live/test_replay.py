"""What a replay does after a clear, and what it leaves in the log and the ledger."""

import json
from uuid import uuid4

import sqlalchemy

from harness.client import PARKED
from harness.service import Answer, throttled


def ledger_tables(airflow):
    inspector = sqlalchemy.inspect(airflow.engine)
    names = [name for name in inspector.get_table_names() if name.startswith("blocked_")]
    return {name: {column["name"] for column in inspector.get_columns(name)} for name in names}


def as_text(rows):
    return " ".join(
        str(bytes(cell) if isinstance(cell, memoryview) else cell) for row in rows for cell in row
    )


def test_steps_run_again_when_their_upstream_task_has(start, service):
    service.script("/file", Answer(body="bad rows"))
    service.script("/schema", 400, 200)
    run = start("replay_upstream")
    assert run.wait() == "failed"
    service.script("/file", Answer(body="good rows"))
    run.clear("extract", downstream=True)
    assert run.wait() == "success"
    assert run.xcom("load") == "good rows"


def test_a_clear_that_gives_an_effect_a_new_key_asks_a_person(airflow, start, service):
    service.script("/reference", Answer(body="first"), Answer(body="second"))
    run = start("replay_key_from_a_step")
    assert run.wait() == "success"
    run.clear("work")
    run.wait_for("work", "success", "failed", *PARKED)
    assert len(service.calls("/wire")) == 1
    assert [block["reason"] for block in run.blocks()] == ["policy_guardrail"]

    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    assert [call.query["reference"] for call in service.calls("/wire")] == ["first", "second"]


def test_a_receipt_that_a_person_voids_lets_a_cleared_task_make_the_change_again(airflow, start, service):
    service.script("/wire", Answer(body="receipt-1"), Answer(body="receipt-2"))
    run = start("replay_fixed_key")
    assert run.wait() == "success"
    (receipt,) = airflow.blocked("effects", "-d", run.dag_id, "-r", run.run_id)
    airflow.cli("effects", receipt["id"], "--redo")
    for _ in range(2):
        run.clear("work")
        assert run.wait() == "success"
        assert (len(service.calls("/wire")), run.xcom("work")) == (2, "receipt-2")


def test_a_token_that_a_call_returns_is_in_no_column_of_the_ledger(airflow, start, service):
    tokens = [uuid4().hex, uuid4().hex]
    service.script("/login", Answer(body=tokens[0]))
    service.script("/wire", Answer(body=tokens[1]))
    service.script("/work", throttled(3600), 200)
    run = start("replay_tokens")

    def tables_with_a_token():
        texts = {name: as_text(airflow.sql(f"select * from {name}")) for name in ledger_tables(airflow)}
        assert run.run_id in texts["blocked_plan"]
        return [name for name, text in texts.items() if any(token in text for token in tokens)]

    run.wait_parked()
    assert tables_with_a_token() == []
    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    assert tables_with_a_token() == []
    assert [call.query["found"].split() for call in service.calls("/use")] == [tokens]
    assert len(service.calls("/login")) == len(service.calls("/wire")) == 1


def test_a_resume_logs_what_it_replayed_and_which_argument_it_could_not_read(airflow, start, service):
    service.script("/work", throttled(3600), 200)
    run = start("replay_tokens")
    run.wait_parked()
    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    events = [str(json.loads(line).get("event")) for line in run.log().splitlines()]
    lines = [event for event in events if event.startswith("Replayed")]
    assert len(lines) == 1
    assert "1 step" in lines[0]
    assert "1 effect" in lines[0]
    assert any("add_up" in event and "ledger_lines" in event for event in events)


def test_the_ledger_keeps_only_the_last_value_of_a_cursor_that_grows(airflow, start, service):
    service.script("/work", throttled(3600), 200)
    run = start("replay_growing_list")
    run.wait_parked()
    its_node = "select n.id from blocked_node n join blocked_plan p on p.id = n.plan_id where p.run_id = :run"
    queries = [
        f"select * from {name} where {'id' if name == 'blocked_node' else 'node_id'} in ({its_node})"
        for name, columns in ledger_tables(airflow).items()
        if name == "blocked_node" or "node_id" in columns
    ]
    size = sum(len(as_text(airflow.sql(query, run=run.run_id))) for query in queries)
    # The list takes 200 KB, and all its versions 5 MB.
    assert 100_000 < size < 1_000_000

    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    first, second = service.calls("/work")
    assert first.query == second.query


def test_the_history_of_its_calls_outlasts_a_tasks_success(airflow, start, service):
    service.script("/work", throttled(3600), 200)
    run = start("replay_tokens")
    run.wait_parked()
    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    run.until(lambda: run.show("work")["state"] == "succeeded", "the ledger to hear of it")
    calls = run.show("work")["calls"]
    assert [call["replayed"] for call in calls if call["kind"] == "effect"] == [False, True]
    assert ["ledger_lines" in call["note"] for call in calls if call["name"] == "add_up"] == [True, True]


def test_only_a_receipt_can_be_voided(airflow, start, service):
    run = start("replay_fixed_key")
    assert run.wait() == "success"
    (receipt,) = airflow.blocked("effects", "-d", run.dag_id, "-r", run.run_id)
    first, second = (airflow.request("POST", f"/blocked/api/effects/{receipt['id']}/redo") for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 409)
    assert "no receipt to void" in second.text


def test_saving_steps_does_not_break_a_request_from_the_event_loop(start):
    run = start("replay_requests_from_the_loop")
    run.wait_for("work", "success", "failed", *PARKED)
    assert run.wait() == "success"
