import pytest

from harness.client import PARKED
from harness.service import Answer, throttled

FALSE_FAILURES = (
    "select e.id from blocked_event e join blocked_plan p on p.id = e.plan_id "
    "where p.run_id = :run_id and e.kind = 'false_failure'"
)


@pytest.mark.parametrize("dag_id", ["job_defer", "job_reschedule", "job_adopted"])
def test_a_job_is_submitted_once_though_its_collection_blocks(start, service, dag_id):
    service.script("/submit", Answer(body="job-7"))
    service.script("/result", 503, Answer(body="done"))
    run = start(dag_id)
    assert run.wait() == "success"
    assert len(service.calls("/submit")) == 1
    assert [call.query["job"] for call in service.calls("/result")] == ["job-7", "job-7"]
    assert run.xcom("job") == ["success", "done"]


def test_every_kind_of_task_blocks_and_goes_on(start, service):
    for path in ("/async", "/subclassed", "/mapped", "/consuming"):
        service.script(path, throttled(2), throttled(11), 200)
    service.script("/classified", 418, 200)
    run = start("every_kind")
    assert run.wait() == "success"
    assert run.tries() == {1}
    assert (run.xcom("asynchronous"), run.xcom("subclassed"), run.xcom("consuming")) == ("ok", "done", 1)


def test_the_body_and_its_hooks_wait_until_the_input_is_ready(start, service):
    service.script("/exists", Answer(body=False))
    run = start("not_ready")
    run.wait_for("load", *PARKED)
    assert run.blocks()[0]["reason"] == "missing_input"
    assert service.calls("/hook") == service.calls("/load") == []
    service.script("/exists", Answer(body=True))
    assert run.wait() == "success"
    assert service.calls("/exists")[0].query == {"name": "orders"}
    assert (len(service.calls("/hook")), len(service.calls("/load"))) == (2, 1)


def test_messages_are_redacted_cut_and_shown_as_text(airflow, start):
    airflow.connect("leaky", 1, password="hunter2-hunter2")
    run = start("leaky")
    run.wait_for("leak", *PARKED)
    (block,) = run.blocks()
    assert len(block["message"]) == 1000
    stored = str(
        [airflow.sql(f"select * from blocked_{table}") for table in ("node", "block", "cause", "event")]
    )
    for secret in ("hunter2", "zzz111"):
        assert secret not in stored + run.log()
    for printed in (airflow.cli("show", block["id"]), airflow.cli("list", "-d", "leaky", "-o", "plain")):
        assert "\x1b" not in printed
        assert r"\x1b[31m[bold]" in printed


@pytest.mark.parametrize("trouble", [503, Answer(body="die")], ids=["outage", "kill"])
def test_an_adopted_task_with_no_retry_runs_once_and_its_alert_fires(start, service, trouble):
    service.script("/confirm", trouble)
    run = start("adopted_no_retries")
    assert run.wait() == "failed"
    assert len(service.calls("/send")) == 1
    assert len(run.until(lambda: service.calls("/failed"), "the callback")) == 1
    assert run.show("send")["ending"] == "attempts"


def test_an_adopted_task_waits_for_the_cause_before_it_spends_its_retry(start, service):
    service.script("/confirm", throttled(45))
    run = start("adopted_one_retry")
    assert run.wait() == "failed"
    first, second = service.calls("/send")
    assert second.at - first.at >= 45
    assert run.xcom("send", "blocked_checkpoint")["blocked_reason"] == "external_rate_limit"


def test_a_default_retry_says_that_adopted_bodies_may_run_again(start, service):
    service.script("/confirm", throttled(1), throttled(1), 200)
    run = start("adopted_repeatable")
    assert run.wait() == "success"
    assert (len(service.calls("/send")), run.tasks()["send"].try_number) == (3, 1)


def test_tasks_added_after_the_plan_are_adopted_too(start, service):
    service.script("/work", 500)
    assert start("adopted_late").wait() == "failed"
    assert len(service.calls("/work")) == 3


def test_a_job_is_submitted_once_though_airflow_fails_its_task_on_the_way_back(
    airflow, start, service, fail_falsely
):
    service.script("/status", 404)
    run = start("job_interrupted")
    run.wait_parked()
    airflow.pause(run.dag_id)
    service.script("/status", 200)
    run.wait_for("job", "scheduled")
    fail_falsely(run, heard=True)
    assert run.show("job")["crashes"] == 0
    assert airflow.sql(FALSE_FAILURES, run_id=run.run_id), "The listener records it at once."
    airflow.pause(run.dag_id, False)
    assert run.wait() == "success"
    assert (len(service.calls("/submit")), run.tasks()["job"].try_number) == (1, 2)
