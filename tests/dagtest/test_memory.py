import threading
from pathlib import Path

import pytest

from harness.service import Answer, throttled

pytestmark = pytest.mark.xdist_group("dagtest")

SOURCE = (Path(__file__).parent / "dags" / "memory.py").read_text()


def test_a_result_over_the_limit_is_refused_with_its_size(dags_test):
    tested = dags_test("memory.large_result")
    assert tested.exit_code == 1
    assert "step big is 5,242,882 bytes, over the limit of 4,194,304" in tested.output


def test_a_large_result_goes_to_object_storage_encrypted(dags_test, service, tmp_path):
    service.script("/work", throttled(600), 200)
    assert (
        dags_test("memory.large_result", result_storage=f"file://{tmp_path}", skip_time=True).exit_code == 0
    )
    assert (len(service.calls("/big")), len(service.calls("/work"))) == (1, 2)
    (stored,) = (path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert len(stored) > 5 * 2**20
    assert b"x" * 16 not in stored


def test_generations_follow_one_another_in_the_one_run(dags_test, service):
    assert dags_test("memory.generations").exit_code == 0
    assert [call.path for call in service.calls()] == ["/before", "/turn"] * 3 + ["/after"]
    assert [call.query["number"] for call in service.calls("/turn")] == ["1", "2", "3"]


def test_a_signal_can_be_scripted(tester, service):
    assert tester.test(SOURCE, "signalled", url=service.url, blocked_signals={"go": 5}).exit_code == 0
    assert service.calls("/got")[0].query == {"payload": "5"}


def test_a_loop_that_resumes_at_its_cursor_gets_that_rounds_results(dags_test, service):
    service.script("/next", *(Answer(body=number) for number in range(9)))
    service.script("/handle", 200, 200, throttled(600), 200)
    assert dags_test("memory.equal_calls_after_a_cursor", skip_time=True).exit_code == 0
    assert [call.query["item"] for call in service.calls("/handle", 200)] == ["0", "1", "2", "3"]
    assert len(service.calls("/settings")) == 1


def test_a_pending_step_within_a_step_is_asked_again(dags_test, service):
    service.script("/status", Answer(body="pending"), Answer(body="done"))
    assert dags_test("memory.pending_within_a_step", skip_time=True).exit_code == 0


def test_the_state_of_a_client_is_no_part_of_a_steps_input(dags_test, service):
    service.script("/work", throttled(600), 200)
    assert dags_test("memory.client_as_argument", skip_time=True).exit_code == 0
    assert len(service.calls("/first")) == 1


def test_one_key_in_a_loop_is_a_question_for_each_round(tester, service):
    service.script("/work", throttled(600), 200)
    env, answers = {"AIRFLOW__BLOCKED__SKIP_TIME": "True"}, {"refund": "approve"}
    run = tester.test(SOURCE, "one_key_in_a_loop", env=env, url=service.url, blocked_answers=answers).run
    assert [line["kind"] for line in run.show("work")["history"]].count("approved") == 2


def test_a_refusal_in_a_gather_cancels_no_effect(dags_test, service):
    refused = threading.Event()

    def answer(call):
        if call.query["order"] == "1" and not refused.is_set():
            return refused.set() or throttled(600)
        return refused.wait(600) and 200

    service.script("/pay", answer)
    assert dags_test("memory.gathered_in_a_sync_task", skip_time=True).exit_code == 0
    assert len(service.calls("/pay", 200)) == 2


def test_an_empty_answer_from_reconcile_means_that_the_change_is_not_there(dags_test, service):
    service.script("/send", 503, 200)
    assert dags_test("memory.empty_search", skip_time=True).exit_code == 0
    assert len(service.calls("/send", 200)) == 1


def test_effects_from_one_factory_do_not_share_a_receipt(dags_test):
    assert "or is another function" in dags_test("memory.made_by_a_factory").output
