from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("dagtest")

SOURCE = (Path(__file__).parent / "dags" / "own_waits.py").read_text()
SKIP_TIME = {"AIRFLOW__BLOCKED__SKIP_TIME": "True"}


def test_a_deferral_does_not_restart_the_clock_of_a_block(tester, service):
    service.script("/", 503)
    run = tester.test(
        SOURCE, "deferring_into_an_outage", env={**SKIP_TIME, "AIRFLOW_CONN_VENDOR": service.url}
    ).run
    assert run.show("work")["ending"] == "max_blocked"


def test_a_hook_that_blocks_after_a_deferral_submits_no_second_job(dags_test, service):
    service.script("/hook", 200, 503, 200)
    assert dags_test("own_waits.hook_blocks_on_resume", skip_time=True).exit_code == 0
    assert len(service.calls("/submit")) == 1


def test_a_trigger_that_fires_while_the_body_still_blocks_makes_no_hot_loop(dags_test, service):
    assert dags_test("own_waits.trigger_fires_too_early", test_max_blocked="15s").exit_code == 1
    assert len(service.calls("/work")) <= 4


def test_a_credential_that_a_template_reads_is_watched(tester, service):
    service.script("/work", 401)
    env = {**SKIP_TIME, "AIRFLOW_VAR_VENDOR_KEY": "old"}
    assert (
        "Variable 'vendor_key' changes"
        in tester.test(SOURCE, "token_in_a_template", env=env, url=service.url).output
    )
