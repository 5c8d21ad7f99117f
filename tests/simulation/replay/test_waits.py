"""``wait_for``, ``wait_until`` and ``sleep``, which know why they wait."""

from contextlib import suppress
from datetime import timedelta

import pytest

from airflow_blocked import WaitTimeout, approve, restore, save, sleep, step, wait_for, wait_until
from airflow_blocked.testing import Approve, Outage, Signal
from tests.dag_helpers.replays import ON_CALL, elapsed, new_id, one_task, pay, upload, world

WAITING = {"work": "missing_input"}
HOUR = timedelta(hours=1)


def review():
    verdicts = []
    # The bound ends a loop that would spin.
    while len(verdicts) < 20 and "accept" not in verdicts:
        verdicts.append(wait_for("review"))
        pay(f"round {len(verdicts)}")
    return verdicts


def test_one_signal_ends_one_round_of_a_loop(simulate):
    run = simulate(one_task(review), Signal("review", "revise", after="10m"))
    assert (run.reasons, world.got("pay")) == (WAITING, ["round 1"])


@pytest.mark.parametrize("times", [("10m", "20m", "30m"), (0, 0, 0)], ids=["in_turn", "all_early"])
def test_each_round_gets_the_next_signal(simulate, times):
    verdicts = ["revise", "revise", "accept"]
    signals = [Signal("review", verdict, after=at) for verdict, at in zip(verdicts, times, strict=True)]
    run = simulate(one_task(review), *signals)
    assert (run.results, len(world.got("pay"))) == ({"work": verdicts}, 3)


def test_a_cursor_loop_is_not_given_the_signal_of_a_round_that_it_has_skipped(simulate):
    def body():
        for number in range(restore("next", 0), 3):
            pay(wait_for("order"))
            save("next", number + 1)

    signals = [Signal("order", order, after=f"{order}m") for order in (10, 20, 30)]
    run = simulate(one_task(body), *signals)
    assert (run.state, world.got("pay")) == ("success", [10, 20, 30])


def test_a_wait_that_timed_out_does_not_get_a_later_signal_at_replay(simulate):
    def body():
        try:
            pay(wait_for("choice", timeout="10m"))
        except WaitTimeout:
            pay("default")
        upload()

    run = simulate(one_task(body), Signal("choice", "late", after="30m"), Outage(upload, "1h"))
    assert (run.state, world.got("pay")) == ("success", ["default"])


def landed():
    world.call("look")
    return elapsed() >= HOUR and f"file {len(world.got('look'))}"


def test_wait_until_blocks_while_its_predicate_is_false(simulate):
    run = simulate(one_task(lambda: [wait_until(landed), pay(7)]), stop_after="30m")
    assert (run.reasons, run.retries, world.got("pay")) == (WAITING, {"work": 0}, [])


def test_wait_until_remembers_the_true_result(simulate):
    def body():
        world.call("found", wait_until(landed))
        upload()

    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("found")) == ("success", [f"file {len(world.got('look'))}"] * 3)


def test_wait_until_looks_as_often_as_it_is_told(simulate):
    run = simulate(one_task(lambda: wait_until(landed, every="25m")), every_check=True)
    assert run.results == {"work": "file 4"}


def test_a_step_in_the_predicate_of_wait_until_looks_anew(simulate):
    status = step(landed)
    assert simulate(one_task(lambda: wait_until(lambda: status(), every="25m"))).state == "success"


def test_each_round_of_a_loop_waits_until_its_own_predicate_is_true(simulate):
    def body():
        for hours in (1, 2):
            wait_until(lambda hours=hours: elapsed() >= hours * HOUR, every="10m")
            pay(f"after {elapsed() // HOUR}h" if hours == 2 else "first")

    run = simulate(one_task(body))
    assert (run.state, world.got("pay")) == ("success", ["first", "after 2h"])


def test_wait_until_fails_the_task_with_no_retry_when_its_time_is_up(simulate):
    run = simulate(one_task(lambda: wait_until(landed, every="5m", timeout="20m")))
    assert (run.state, run.retries) == ("failed", {"work": 0})
    assert timedelta(minutes=20) <= run.elapsed < timedelta(minutes=30)


def test_a_caught_timeout_of_wait_until_holds_though_the_predicate_comes_true(simulate):
    def body():
        try:
            pay(wait_until(landed, every="5m", timeout="20m"))
        except WaitTimeout:
            pay("default")
        upload()

    run = simulate(one_task(body), Outage(upload, "2h"))
    assert (run.state, world.got("pay")) == ("success", ["default"])


def test_sleep_is_a_wait_by_design_of_which_nobody_is_told(simulate):
    run = simulate(one_task(lambda: [sleep("5h"), pay(7)], escalation=ON_CALL))
    assert (run.states, run.messages, world.got("pay")) == ({"work": "deferred"}, [], [])


def test_sleep_is_not_slept_twice(simulate):
    run = simulate(one_task(lambda: [sleep("1h"), upload()]), Outage(upload, times=2))
    assert (run.state, run.retries, run.elapsed // HOUR) == ("success", {"work": 0}, 1)


def test_sleep_may_outlast_max_blocked(simulate):
    run = simulate(one_task(lambda: sleep(2 * HOUR), max_blocked="10m"))
    assert (run.state, run.elapsed // HOUR) == ("success", 2)


@pytest.mark.parametrize("has_cursor", [False, True], ids=["replayed", "cursor"])
def test_each_round_of_a_loop_sleeps_once(simulate, has_cursor):
    @step
    def remind():
        world.call("remind", elapsed() // HOUR)

    def body():
        for number in range(restore("next", 0), 3):
            sleep("1h")
            remind()
            if has_cursor:
                save("next", number + 1)

    run = simulate(one_task(body), stop_after="5h")
    assert (run.state, world.got("remind")) == ("success", [1, 2, 3])


WAITS = {
    "wait_until": (lambda: wait_until(landed), []),
    "sleep": (lambda: sleep("1h"), []),
    "wait_for": (lambda: wait_for("go"), [Signal("go", after="1h")]),
    "approve": (lambda: approve("go"), [Approve(after="1h")]),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_that_knows_its_cause_refreshes_no_step(simulate, name):
    wait, script = WAITS[name]
    run = simulate(one_task(lambda: [new_id(), wait()][0]), *script)
    assert (run.results, run.calls["new_id"]) == ({"work": "id-1"}, 1)


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_that_the_body_swallows_still_holds_back_the_next_effect(simulate, name):
    wait, _ = WAITS[name]

    def body():
        with suppress(BaseException):
            wait()
        pay(7)

    run = simulate(one_task(body), stop_after="30m")
    assert (run.state, world.got("pay")) == ("running", [])
