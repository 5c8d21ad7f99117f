import threading
from uuid import uuid4

import pytest

from harness.client import PARKED, Run
from harness.service import Answer, throttled

DIE_ONCE = (Answer(body="die"), 200)


def effects(run):
    return run.airflow.blocked("effects", "-d", run.dag_id, "-r", run.run_id)


def in_doubt(run, task_id="work"):
    run.until(lambda: any(block["reason"] == "policy_guardrail" for block in run.blocks()), "the doubt")
    run.wait_for(task_id, *PARKED)
    return effects(run)[0]


@pytest.mark.parametrize("point", ["before_intent", "after_receipt"])
def test_a_kill_outside_the_call_needs_nobody(start, service, point):
    service.script(f"/point/{point}", *DIE_ONCE)
    service.script("/pay", Answer(body="receipt-1"))
    run = start("payment")
    assert run.wait() == "success"
    assert (len(service.calls("/pay")), run.xcom("work")) == (1, "receipt-1")
    side_effects = run.xcom("work", "blocked_checkpoint")["side_effects"]
    assert side_effects == [{"name": "pay", "key": "7", "status": "confirmed"}]


@pytest.mark.parametrize(
    ("point", "calls", "verdict", "result"),
    [
        ("after_intent", 0, ["--not-happened"], "ok"),
        ("after_call", 1, ["--happened", "--result", '"by hand"'], "by hand"),
    ],
)
@pytest.mark.everywhere
def test_a_kill_inside_the_call_is_in_doubt_until_a_person_says(
    airflow, start, service, point, calls, verdict, result
):
    service.script(f"/point/{point}", *DIE_ONCE)
    run = start("payment")
    effect = in_doubt(run)
    assert (effect["status"], len(service.calls("/pay"))) == ("in_doubt", calls)
    with pytest.raises(SystemExit, match=f"effects {effect['id']} --happened"):
        airflow.cli("resume", *run.ids, "work")
    airflow.cli("effects", effect["id"], *verdict)
    assert run.wait() == "success"
    assert (len(service.calls("/pay")), run.xcom("work")) == (1, result)
    with pytest.raises(SystemExit, match="is not in doubt"):
        airflow.cli("effects", effect["id"], "--not-happened")


def test_an_idempotent_effect_is_sent_again_with_the_same_key(start, service):
    service.script("/point/after_call", *DIE_ONCE)
    assert start("payment", effect="pay_idempotent").wait() == "success"
    first, second = service.calls("/pay")
    assert first.query["key"] == second.query["key"] != "None"


@pytest.mark.parametrize(("point", "found"), [("after_call", "found"), ("after_intent", None)])
def test_reconcile_asks_the_outside_system(start, service, point, found):
    service.script(f"/point/{point}", *DIE_ONCE)
    service.script("/lookup", Answer(body=found))
    run = start("payment", effect="pay_reconciled")
    assert run.wait() == "success"
    assert (len(service.calls("/pay")), run.xcom("work")) == (1, found or "ok")


def test_a_refusal_is_not_in_doubt_and_a_server_error_is(start, service):
    service.script("/pay", throttled(1), 500)
    run = start("payment")
    assert "HTTP Error 500" in in_doubt(run)["problem"]
    assert len(service.calls("/pay")) == 2


def test_a_receipt_outlives_a_long_block_the_state_stores_cleaning_and_a_clear(airflow, start, service):
    service.script("/work", throttled(3600), 200)
    run = start("payment")
    run.wait_parked()
    airflow.sql("update task_state_store set expires_at = '2020-01-01' where run_id = :id", id=run.run_id)
    airflow.sql(
        "update blocked_effect set started_at = '2020-01-01 00:00:00', confirmed_at = '2020-01-01 00:00:00' "
        "where run_id = :id",
        id=run.run_id,
    )
    airflow.stack.airflow("state-store", "clean")
    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    run.clear("work")
    assert run.wait() == "success"
    assert (len(service.calls("/work")), len(service.calls("/pay"))) == (3, 1)


@pytest.mark.everywhere
def test_two_tasks_that_reach_one_key_make_one_call(start, service):
    release = threading.Event()
    service.script("/pay", lambda call: release.wait(600) and Answer(body="receipt-1"))
    run = start("same_key")
    run.wait_parked()
    release.set()
    assert run.wait() == "success"
    assert len(service.calls("/pay")) == 1
    assert run.xcom("work", map_index=0) == run.xcom("work", map_index=1) == "receipt-1"


@pytest.mark.parametrize(("verdict", "paid"), [("--happened", ["100"]), ("--not-happened", ["100", "900"])])
def test_the_same_key_with_other_input_blocks_until_a_person_rules(airflow, start, service, verdict, paid):
    run = start("other_input")
    effect = in_doubt(run)
    assert (effect["status"], len(service.calls("/pay"))) == ("conflict", 1)
    airflow.cli("effects", effect["id"], verdict)
    assert run.wait() == "success"
    assert [call.query["amount"] for call in service.calls("/pay")] == paid


def test_a_dag_wide_effect_is_made_once_in_all_runs(start, service):
    order = uuid4().hex
    for _ in range(2):
        assert start("payment", effect="pay_for_good", order=order).wait() == "success"
    assert len(service.calls("/pay")) == 1


def test_an_effect_whose_result_cannot_be_stored_is_not_repeated(start, service):
    run = start("payment", effect="pay_oddly")
    assert run.wait() == "failed"
    run.clear("work")
    assert run.wait() == "failed"
    assert len(service.calls("/pay")) == 1
    assert "effect pay_oddly cannot be stored" in run.show("work")["note"]


def test_one_refusal_in_a_gather_leaves_no_other_effect_in_doubt(start, service):
    refused = threading.Event()

    def answer(call):
        if call.query["order"] == "1" and not refused.is_set():
            refused.set()
            return throttled(1)
        return refused.wait(600) and 200

    service.script("/pay", answer)
    assert start("gathered").wait() == "success"
    assert sorted(call.query["order"] for call in service.calls("/pay", 200)) == ["1", "2"]


def cancelled(service):
    return [call.query["what"] for call in service.calls("/cancel", 200)]


@pytest.mark.everywhere
def test_a_failed_plan_is_undone_newest_first_and_a_rerun_does_the_work_anew(airflow, start, service):
    service.script("/book", Answer(body="B1"), Answer(body="B2"), 200)
    service.script("/confirm", 400, 200)
    run = start("saga")
    assert run.wait() == "failed"
    assert [(c.query["what"], c.query["booking"]) for c in service.calls("/cancel")] == [
        ("hotel", "B2"),
        ("flight", "B1"),
    ]

    run.clear("hotel")
    assert run.wait() == "failed"
    assert "the work of flight has been undone" in run.show("hotel")["note"]
    airflow.cli("resume", *run.ids)
    assert run.wait() == "success"
    assert len({call.query["key"] for call in service.calls("/book")}) == 4
    assert len(service.calls("/cancel")) == 2


def test_a_kill_during_an_undo_repeats_nothing(airflow, start, service):
    service.script("/confirm", 400)
    service.script("/point/during_undo", *DIE_ONCE)
    run = start("saga")
    effect = in_doubt(run, "blocked_compensate")
    assert (effect["key"], effect["status"]) == ("hotel", "undo_in_doubt")
    airflow.cli("effects", effect["id"], "--happened")
    assert run.wait() == "failed"
    assert cancelled(service) == ["hotel", "flight"]


def test_an_undo_that_fails_is_retried_and_then_blocks(airflow, start, service):
    service.script("/confirm", throttled(3600))
    service.script("/cancel", 500, 500, 200)
    run = start("saga")
    run.wait_for("hotel", *PARKED)
    airflow.cli("cancel", *run.ids)
    run.wait_for("blocked_compensate", *PARKED)
    assert len(service.calls("/cancel")) == 2
    airflow.cli("resume", *run.ids, "blocked_compensate")
    assert run.wait() == "failed"
    assert cancelled(service) == ["hotel", "flight"]


def test_a_run_that_is_marked_failed_is_undone(airflow, start, service):
    service.script("/confirm", throttled(3600))
    run = start("saga")
    run.wait_for("hotel", *PARKED)
    airflow.rest("PATCH", run.path, {"state": "failed"})
    run.wait_for("blocked_compensate", "failed")
    assert run.wait() == "failed"
    assert cancelled(service) == ["hotel", "flight"]


def generation(run, number):
    successor = Run(run.airflow, run.dag_id, f"gen{number}__{run.run_id}")
    run.until(lambda: successor.select("id", "dag_run"), f"generation {number}")
    return successor


@pytest.mark.everywhere
def test_generations_start_once_through_kills_and_keep_their_receipts(airflow, start, service):
    service.script("/point/before_continue", *DIE_ONCE)
    run = start("generations", turns=3, die_continuing=True)
    last = generation(run, 3)
    assert run.wait() == generation(run, 2).wait() == last.wait() == "success"
    assert len(airflow.sql("select 1 from dag_run where run_id like :id", id=f"%{run.run_id}")) == 3
    assert [call.query["number"] for call in service.calls("/turn")] == ["1", "1", "2", "3"]
    assert (len(service.calls("/pay")), len(service.calls("/finish"))) == (1, 1)
    checkpoint = last.xcom("turn", "blocked_checkpoint")
    assert (checkpoint["plan_id"], checkpoint["generation"]) == (f"generations/{run.run_id}", 3)


def test_generations_are_bounded(start):
    last = generation(start("generations", turns=9), 3)
    assert last.wait() == "failed"
    assert last.show("turn")["ending"] == "max_generations"
