import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from airflow_blocked.provider.release import SINCE_3_4
from harness.service import Answer, throttled


def details(run, task="work", map_index=-1):
    return f"/api/v2{run.path}/taskInstances/{task}/{map_index}/hitlDetails"


def question(run, subject):
    def shown():
        response = run.airflow.http.get(details(run))
        asks = response.is_success and response.json()["subject"] == subject
        return asks and run.states()["work"] == "awaiting_input" and response.json()

    return run.until(shown, f"the question {subject!r}")


def answer(run, option, comment=None, **where):
    body = {"chosen_options": [option], "params_input": {"comment": comment}}
    return run.airflow.request("PATCH", details(run, **where), body)


def test_a_question_is_still_shown_after_airflow_has_failed_the_try_that_asked(start, service, fail_falsely):
    service.script("/amount", Answer(body=100))
    run = start("questions")
    asked = question(run, "Pay 100?")
    fail_falsely(run)
    assert question(run, "Pay 100?")["options"] == asked["options"]
    assert answer(run, asked["options"][0]).status_code == 200
    question(run, "And a tip?")


@pytest.mark.skipif(not SINCE_3_4, reason="request_input() needs Airflow 3.4")
def test_airflows_own_question_is_asked_once_beside_ours_and_a_block(start, service):
    service.script("/work", throttled(15), 200)
    run = start("both_kinds_of_question")
    question(run, "Which size?")
    chosen = {"chosen_options": ["Large"], "params_input": {}}
    assert run.airflow.http.patch(details(run), json=chosen).status_code == 200
    assert answer(run, question(run, "Ship Large?")["options"][0]).status_code == 200
    assert run.wait() == "success"
    assert (run.xcom("work"), len(service.calls("/quote")), run.show("work")["retries"]) == ("Large", 1, 0)


@pytest.mark.everywhere
def test_questions_are_asked_in_turn_and_either_way_of_answering_is_the_one_decision(airflow, start, service):
    service.script("/amount", Answer(body=100))
    run = start("questions", blocked_answers={"*": "approve"})
    first = question(run, "Pay 100?")
    assert (first["body"], first["options"][0].split()[0]) == ("For order 7", "Approve")
    (block,) = run.blocks()
    assert (block["reason"], block["owner"]) == ("human_approval_required", "team")
    with pytest.raises(SystemExit, match="never approves"):
        airflow.cli("resume", block["id"])

    assert answer(run, first["options"][0], "fine").status_code == 200
    with pytest.raises(SystemExit, match=r"admin approved \(fine\)"):
        airflow.cli("reject", block["id"])
    second = question(run, "And a tip?")
    airflow.cli("reject", *run.ids, "work", "-m", "no tip")
    assert answer(run, second["options"][0]).status_code == 409
    assert run.wait() == "success"
    assert run.xcom("work") == ["admin", "fine", "no tip"]
    assert [json.loads(call.body)["kind"] for call in service.calls("/team")] == ["blocked", "cleared"]
    assert run.select("id", "log", "and event = 'blocked.reject'")


@pytest.mark.everywhere
def test_an_answer_from_a_stale_page_approves_nothing(airflow, start, service):
    service.script("/amount", Answer(body=100))
    run = start("questions")
    stale, (stale_block,) = question(run, "Pay 100?"), run.blocks()
    service.script("/amount", Answer(body=900))
    run.clear("work")
    question(run, "Pay 900?")
    assert answer(run, stale["options"][0]).status_code == 400
    with pytest.raises(SystemExit, match="withdrawn"):
        airflow.cli("approve", stale_block["id"])
    assert [block["message"] for block in run.blocks()] == ["Pay 900?"]


def test_only_approvers_may_answer(airflow, start):
    run = start("questions", approvers=["treasurer"])
    asked = question(run, "Pay ok?")
    assert answer(run, asked["options"][0]).status_code == 403
    with pytest.raises(SystemExit, match="not among the approvers: treasurer"):
        airflow.cli("approve", *run.ids, "work")
    assert run.states()["work"] == "awaiting_input"
    airflow.cli("reject", *run.ids, "work", "--user", "treasurer")
    assert run.wait() == "failed"
    assert run.tries() == {1}
    (actor,) = [line["actor"] for line in run.show("work")["history"] if line["kind"] == "rejected"]
    assert actor.startswith("treasurer")


def test_a_gate_that_nobody_answers_fails_and_refuses_a_late_answer(start):
    run = start("approval_gate")
    assert run.wait() == "failed"
    assert f"Nobody answered within timeout=15s: Ship {run.run_id}?" in run.show("work")["note"]
    options = run.airflow.http.get(details(run)).json()["options"]
    assert answer(run, options[0]).status_code == 409


def test_an_answer_that_races_its_timeout_has_one_outcome(airflow, start):
    run = start("raced")
    run.wait_parked(100)
    asked = airflow.sql(
        "select q.id, n.map_index from blocked_question q join blocked_node n on n.id = q.node_id "
        "join blocked_plan p on p.id = n.plan_id where p.run_id = :id",
        id=run.run_id,
    )
    chance = random.Random(7)
    offsets = {row.id: timedelta(seconds=chance.uniform(-1, 1)) for row in asked}

    def race(row):
        due = (datetime.now(timezone.utc) + offsets[row.id]).replace(tzinfo=None)
        airflow.sql("update blocked_question set expires_at = :due where id = :id", due=due, id=row.id)
        return row.id, answer(run, f"Approve #{row.id}", task="ask", map_index=row.map_index).status_code

    airflow.pause("raced")  # What each task would be told is read from the ledger, to save its launch.
    with ThreadPoolExecutor(4) as pool:
        statuses = dict(pool.map(race, asked))

    def decided():
        rows = [row for row in airflow.sql("select id, status from blocked_question") if row.id in statuses]
        return all(row.status != "open" for row in rows) and rows

    outcomes = [(statuses[row.id], row.status) for row in run.until(decided, "every decision")]
    assert len(outcomes) == 100
    assert set(outcomes) <= {(200, "approved"), (409, "timed_out")}
