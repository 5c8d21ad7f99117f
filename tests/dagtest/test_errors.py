import pytest

from harness.service import Answer, throttled

pytestmark = pytest.mark.xdist_group("dagtest")


@pytest.mark.parametrize(
    ("answer", "reason"), [(throttled(1), "external_rate_limit"), (503, "external_service_unavailable")]
)
def test_blocks_and_resumes_on_the_same_try(dags_test, service, answer, reason):
    service.script("/work", answer, answer, answer, 200)
    tested = dags_test("calls.one_call", skip_time=True)
    assert tested.exit_code == 0
    assert tested.run.states() == {"work": "success", "after": "success"}
    assert tested.run.tasks()["work"].try_number == 1
    assert tested.run.show("work")["retries"] == 0
    assert f"on {reason}" in tested.output


def test_waits_as_long_as_the_server_asks(dags_test, service):
    service.script("/work", throttled(1), 200)
    assert dags_test("calls.one_call").exit_code == 0
    refused, served = service.calls("/work")
    assert served.at - refused.at >= 1


def test_a_500_costs_a_retry(dags_test, service):
    service.script("/work", 500, 200)
    tested = dags_test("calls.one_call")
    assert tested.exit_code == 0
    assert tested.run.tasks()["work"].try_number == 2
    assert tested.run.show("work")["retries"] == 1


@pytest.mark.parametrize(("status", "calls", "ending"), [(500, 2, "attempts"), (400, 1, "not_retryable")])
def test_a_lasting_error_fails_the_run(dags_test, service, status, calls, ending):
    service.script("/work", status)
    tested = dags_test("calls.one_call")
    assert tested.exit_code == 1
    assert tested.run.states() == {"work": "failed", "after": "upstream_failed"}
    assert len(service.calls("/work")) == calls
    assert tested.run.show("work")["ending"] == ending


def test_a_blocked_task_does_not_stall_its_siblings(dags_test, service):
    service.script("/work", lambda call: 200 if service.calls("/mend") else throttled(1))
    tested = dags_test("calls.siblings", min_park=0, test_max_blocked="9m")
    assert tested.exit_code == 0
    assert service.calls("/work")[0].status == 429


def test_a_trigger_ends_a_block(dags_test, service):
    service.script("/file", lambda call: Answer(body=bool(service.calls("/watch"))))
    tested = dags_test("waits.until_trigger", skip_time=True)
    assert tested.exit_code == 0
    assert tested.run.tasks()["load"].try_number == 1
    assert len(service.calls("/file")) == 2


def test_an_operator_that_defers_and_then_blocks_submits_one_job(dags_test, service):
    service.script("/result", 503, 503, 200)
    assert dags_test("waits.job", skip_time=True).exit_code == 0
    assert len(service.calls("/submit")) == 1
    assert len(service.calls("/result")) == 3


def test_runs_share_no_breaker(dags_test, service):
    service.script("/work", throttled(3600), 200)
    assert dags_test("calls.shared").exit_code == 1
    second = dags_test("calls.shared")
    assert second.exit_code == 0
    assert "Blocked [" not in second.output


def test_a_logical_date_can_be_run_again_with_a_fresh_budget(dags_test, service):
    service.script("/work", 500, 500, 500, 200)
    assert dags_test("calls.one_call", "2025-01-01").exit_code == 1
    second = dags_test("calls.one_call", "2025-01-01")
    assert second.exit_code == 0
    assert second.run.show("work")["retries"] == 1
