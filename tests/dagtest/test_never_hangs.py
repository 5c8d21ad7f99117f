import pytest

from harness.service import throttled

pytestmark = pytest.mark.xdist_group("dagtest")


def test_a_block_that_needs_a_person_fails_at_once(dags_test):
    tested = dags_test("waits.needs_person")
    assert tested.exit_code == 1
    assert tested.run.show("spend")["ending"] == "needs_person"
    assert "policy_guardrail: Over the limit." in tested.output


def test_a_refused_login_is_rechecked_once(dags_test, service):
    service.script("/work", 401)
    tested = dags_test("calls.one_call", skip_time=True)
    assert tested.run.show("work")["ending"] == "needs_person"
    assert len(service.calls("/work")) == 2


def test_a_signal_that_never_comes_fails_the_run(dags_test):
    tested = dags_test("waits.needs_signal", skip_time=True, test_max_rechecks=2)
    assert tested.exit_code == 1
    assert "'go'" in tested.run.show("work")["note"]


def test_a_wait_beyond_the_limit_is_not_begun(dags_test, service):
    service.script("/work", throttled(3600))
    tested = dags_test("calls.one_call")
    assert tested.exit_code == 1
    assert "[blocked] test_max_blocked" in tested.run.show("work")["note"]
    assert len(service.calls("/work")) == 1


def test_short_waits_add_up_to_the_limit(dags_test, service):
    service.script("/work", throttled(1))
    tested = dags_test("calls.one_call", test_max_blocked="3s")
    assert tested.run.show("work")["ending"] == "test_limit"
    assert len(service.calls("/work")) <= 3


def test_skipped_rechecks_are_limited(dags_test, service):
    service.script("/work", 503)
    tested = dags_test("calls.one_call", skip_time=True, test_max_rechecks=3)
    assert tested.exit_code == 1
    assert "[blocked] test_max_rechecks" in tested.run.show("work")["note"]
    assert len(service.calls("/work")) == 4
