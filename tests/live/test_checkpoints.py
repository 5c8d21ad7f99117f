import pytest

from harness.service import Answer, throttled


def numbers(service, path):
    return sorted(int(call.query["number"]) for call in service.calls(path))


def test_a_cursor_survives_a_block_a_retry_and_a_clear_of_a_failed_task(start, service):
    service.script("/work", throttled(11), 500, 400, 200)
    run = start("cursor")
    assert run.wait() == "failed"
    run.clear("work")
    assert run.wait() == "success"
    assert [call.query["cursor"] for call in service.calls("/entry")] == ["None", "40", "40", "40"]
    assert run.xcom("work", "blocked_checkpoint")["artifacts"] == ["s3://bucket/part-40?token=***"]

    run.clear("work")
    assert run.wait() == "success"
    assert service.calls("/entry")[-1].query["cursor"] == "None"


def test_a_task_that_dies_goes_on_at_its_item(start, service):
    service.script("/item", *[200] * 12, Answer(body="die"), 200)
    assert start("long_loop").wait() == "success"
    assert numbers(service, "/item") == sorted([*range(20), 12])


def test_steps_replay_with_their_types_from_threads_and_coroutines(start, service):
    service.script("/work", throttled(1), throttled(11), 200)
    run = start("steps_everywhere")
    assert run.wait() == "success"
    assert run.xcom("work") is True
    assert len(service.calls("/order")) == 1
    assert (numbers(service, "/fetch"), numbers(service, "/async")) == (list(range(8)), list(range(5)))


def test_a_body_that_blocks_on_a_pending_step_asks_again(start, service):
    service.script("/status", Answer(body="pending"), Answer(body="pending"), Answer(body="done"))
    assert start("pending_job").wait() == "success"
    assert (len(service.calls("/fetch")), len(service.calls("/status"))) == (1, 3)


def test_changed_input_replays_and_says_so_and_fresh_does_too(airflow, start, service):
    airflow.rest("POST", "/variables", {"key": "input_version", "value": "1"})
    service.script("/work", *[throttled(3600)] * 3, 200)
    run = start("changed_input")

    def resume_after(calls, *options):
        run.until(lambda: len(service.calls("/work")) == calls, "the body")
        run.wait_parked()
        airflow.cli("resume", *run.ids, "work", *options)

    resume_after(1)
    run.until(lambda: len(service.calls("/work")) == 2, "the body")
    assert len(service.calls("/fetch")) == 1
    airflow.rest("PATCH", "/variables/input_version", {"key": "input_version", "value": "2"})
    resume_after(2)
    resume_after(3, "--fresh")
    assert run.wait() == "success"
    assert len(service.calls("/fetch")) == 3
    assert "input has changed" in run.log()


def test_a_result_that_cannot_be_stored_names_the_step_and_the_type(start, service):
    run = start("unstorable_step")
    assert run.wait() == "failed"
    assert "step <lambda> cannot be stored: it holds a value of type object" in run.show("work")["note"]
    assert len(service.calls("/fetch")) == 1


@pytest.mark.everywhere
def test_a_result_that_holds_a_secret_is_stored_encrypted(airflow, start, service):
    airflow.connect("remembered", 1, password="swordfish-swordfish")
    service.script("/work", throttled(3600), 200)
    run = start("secret_result")
    run.wait_parked()
    assert "swordfish" not in str(airflow.sql("select * from blocked_batch"))
    airflow.cli("resume", *run.ids, "work")
    assert run.wait() == "success"
    assert (run.xcom("work"), len(service.calls("/login"))) == (len("session for swordfish-swordfish"), 1)


@pytest.mark.everywhere
def test_a_spent_limit_blocks_until_it_is_raised_and_a_replay_is_free(airflow, start, service):
    run = start("capped")
    run.wait_parked()
    (block,) = run.blocks()
    assert (block["reason"], numbers(service, "/complete")) == ("policy_guardrail", [0, 1, 2])
    assert block["message"] == "The plan has spent 0.3 usd of its limit of 0.3."
    airflow.cli("budget", *run.ids, "--add", "usd=1")
    assert run.wait() == "success"
    assert numbers(service, "/complete") == list(range(5))
    assert airflow.blocked("budget", *run.ids)["spent"] == {"usd": "0.5", "tokens": "35"}


def test_a_step_in_an_unguarded_task_is_an_error(start, service):
    run = start("unguarded_step")
    assert run.wait() == "failed"
    assert "Step fetch works only in the body of a guarded task" in run.log()
    assert service.calls() == []
