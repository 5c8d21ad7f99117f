"""Each of these Dags waits for hours, so a test that ends at all has skipped them."""

from datetime import datetime, timedelta

import pytest

from harness.service import throttled

pytestmark = pytest.mark.xdist_group("dagtest")


def elapsed(tested, task_id):
    """On the ledger's clock."""
    history = tested.run.show(task_id)["history"]
    times = [datetime.fromisoformat(line["at"].replace("Z", "+00:00")) for line in history]
    return max(times) - min(times)


def test_skips_a_long_retry_after(dags_test, service):
    service.script("/work", throttled(7200), 200)
    tested = dags_test("calls.one_call", skip_time=True)
    assert tested.exit_code == 0
    assert elapsed(tested, "work") >= timedelta(hours=2)


def test_skips_retry_delays(dags_test, service):
    service.script("/work", 500, 500, 200)
    tested = dags_test("clocks.slow_retries", skip_time=True)
    assert tested.exit_code == 0
    assert elapsed(tested, "work") >= timedelta(hours=3)


@pytest.mark.parametrize("dag", ["clocks.native_delay", "clocks.adopted_delay"])
def test_skips_airflows_own_retry_delay(dags_test, service, dag):
    service.script("/work", 500, 200)
    tested = dags_test(dag, skip_time=True)
    assert tested.exit_code == 0
    assert tested.run.tasks()["work"].try_number == 2


def test_skips_time_gates(dags_test):
    tested = dags_test("clocks.gates", skip_time=True)
    assert tested.run.states() == {"a_day": "success", "a_date": "success"}
    assert elapsed(tested, "a_day") >= timedelta(days=1)


@pytest.mark.parametrize("limit", ["total_timeout", "plan_timeout"])
def test_timeouts_run_on_the_skipped_clock(dags_test, service, limit):
    service.script("/work", throttled(3600))
    tested = dags_test(f"clocks.{limit}", skip_time=True)
    assert tested.exit_code == 1
    assert tested.run.show("work")["ending"] == limit
    assert len(service.calls("/work")) == 3
