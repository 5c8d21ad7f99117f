import pytest

from airflow_blocked.provider.release import SINCE_3_4

pytestmark = pytest.mark.skipif(not SINCE_3_4, reason="loops need Airflow 3.4")


def test_tasks_around_a_loop_are_guarded(dags_test, service):
    service.script("/after", 503, 200)
    tested = dags_test("loops.around_a_loop", skip_time=True)
    assert tested.exit_code == 0
    assert [len(service.calls(path)) for path in ("/before", "/pass", "/after")] == [1, 2, 2]
    assert tested.run.show("after")["retries"] == 0


def test_resume_clears_a_loop_that_has_not_run(dags_test, service):
    service.script("/before", 400)
    run = dags_test("loops.around_a_loop").run
    run.airflow.cli("resume", *run.ids)
    assert set(run.states().values()) == {None}


def test_resume_leaves_alone_a_loop_that_has_run(dags_test, service):
    service.script("/pass", 200, 400)
    run = dags_test("loops.around_a_loop").run
    before = run.states()
    assert {"success", "failed"} <= set(before.values())
    run.airflow.cli("resume", *run.ids)
    assert run.states() == before
