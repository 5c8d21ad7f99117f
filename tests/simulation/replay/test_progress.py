"""Only getting past what blocked restarts the SLA and ``max_blocked``."""

from datetime import datetime, timedelta
from urllib.request import ProxyHandler, build_opener

import pytest

from airflow_blocked import effect, restore, save, step
from airflow_blocked.testing import Outage
from harness import service as fake
from tests.dag_helpers.replays import ON_CALL, one_task, pay, throttled, upload, world


@step
def fetch(since):
    world.call("fetch")


@effect(key="{number}")
def heartbeat(number): ...


def a_step_with_new_input():
    fetch(datetime.now())


def a_counter():
    save("polls", restore("polls", 0) + 1)


def a_counter_and_an_effect():
    heartbeat(polls := restore("polls", 0))
    save("polls", polls + 1)


@pytest.mark.parametrize("busywork", [a_step_with_new_input, a_counter, a_counter_and_an_effect])
def test_a_task_that_is_busy_but_gets_no_further_pages_and_ends(simulate, busywork):
    dag = one_task(lambda: [busywork(), upload()], escalation=ON_CALL, max_blocked="1h")
    run = simulate(dag, Outage(upload, error=503, retry_after="5m"), stop_after="2h")
    assert (run.state, "blocked for too long" in run.notes.get("work", "")) == ("failed", True)
    assert run.elapsed < timedelta(minutes=70)
    assert "external_service_unavailable" in [each.reason for each in run.messages if each.kind != "failed"]


@pytest.mark.parametrize(("name", "call"), [("fetch", fetch), ("pay", pay)], ids=["step", "effect"])
@pytest.mark.parametrize("has_cursor", [False, True], ids=["replayed", "cursor"])
def test_a_task_that_gets_further_after_each_block_outlasts_max_blocked(simulate, name, call, has_cursor):
    def body():
        for page in range(restore("next", 0), 4):
            call(page)
            if has_cursor:
                save("next", page + 1)

    world.fail(name, throttled(40 * 60), at=[2, 4, 6])
    run = simulate(one_task(body, max_blocked="1h"))
    assert (run.state, len(world.got(name))) == ("success", 4)


def test_a_plain_request_that_a_new_cursor_follows_is_progress(simulate, service):
    def body():
        for page in range(restore("next", 0), 4):
            build_opener(ProxyHandler({})).open(f"{service.url}/page?number={page}").close()
            save("next", page + 1)

    service.script("/page", *[200, fake.throttled(40 * 60)] * 3, 200)
    run = simulate(one_task(body, max_blocked="1h"))
    assert (run.state, len(service.calls("/page", 200))) == ("success", 4)
