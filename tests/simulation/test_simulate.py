import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.sdk import DAG, Variable, task, task_group
from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_blocked import (
    Blocked,
    Dependency,
    Escalation,
    GateOperator,
    Plan,
    Retry,
    approve,
    blockable,
    continue_as_new,
    effect,
    restore,
    run_plan,
    step,
    wait_for,
)
from airflow_blocked.testing import (
    Approve,
    Cancel,
    Crash,
    NotSimulated,
    Outage,
    Reject,
    Resume,
    Settle,
    Signal,
)
from airflow_blocked.testing.script import Script
from airflow_blocked.triggers.http import HttpHealthTrigger

START = datetime(2030, 1, 1, tzinfo=timezone.utc)
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)


def never_called(event):
    raise AssertionError("A simulation records messages, and sends none.")


on_call = Escalation("team", "1h", never_called, then=Escalation("boss", "1h", never_called))


@step
def quote(order):
    return order * 100


def cancel(order):
    pass


@effect(key="{order}", undo=cancel)
def pay(order):
    return f"receipt {order}"


def one_task(body, plan=None, **settings):
    with DAG("one") as dag:
        task.blockable(body, task_id="work", **settings)()
    return plan.apply(dag) if plan else dag


def idle():
    pass


def test_a_day_long_outage_costs_no_retry_and_escalates_on_time(simulate):
    vendor = Dependency("vendor", escalation=on_call)
    with DAG("outage") as dag:
        task.blockable(quote.__wrapped__, needs=vendor, max_blocked="2d").expand(order=[1, 2, 3])

    run = simulate(dag, Outage(vendor, "1d"))

    assert run.results == {"quote[0]": 100, "quote[1]": 200, "quote[2]": 300}
    assert set(run.retries.values()) == {0}
    assert 24 * HOUR < run.elapsed < 24 * HOUR + MINUTE
    told = [(m.kind, m.owner, m.blocked_for // MINUTE) for m in run.messages]
    assert told == [("blocked", "team", 10), ("escalated", "boss", 70), ("cleared", "boss", 24 * 60)]


def test_an_endless_outage_ends_at_max_blocked(simulate):
    run = simulate(one_task(idle, max_blocked="3h"), Outage("work", error=503))
    assert (run.state, run.elapsed // MINUTE) == ("failed", 180)
    assert "blocked for too long" in run.notes["work"]


def test_the_script_stands_in_for_a_probe(simulate):
    vendor = Dependency("vendor", probe=HttpHealthTrigger("vendor", "/health"), threshold=1)
    run = simulate(one_task(idle, needs=vendor), Outage("vendor", "50s"))
    assert (run.state, run.calls["work"]) == ("success", 2)
    assert 50 <= run.elapsed.total_seconds() < 55


def test_every_check_makes_them_all(simulate):
    dag = one_task(idle, needs=Dependency("vendor", recheck="1m", threshold=1))
    thinned, every = (simulate(dag, Outage("vendor", "270s"), every_check=on) for on in (False, True))
    assert thinned.calls["work"] < every.calls["work"] == 6


def test_a_rate_limit_is_waited_out_and_steps_are_not_repeated(simulate):
    run = simulate(one_task(lambda: pay(quote(2))), Outage(pay, times=1, error=429, retry_after="2h"))
    assert (run.results, run.elapsed // MINUTE) == ({"work": "receipt 200"}, 120)
    assert run.calls == {"work": 2, "quote": 1, "pay": 2}
    assert run.completed == {"work": 1, "quote": 1, "pay": 1}


def test_an_outage_begins_at_a_call_and_lasts_from_then(simulate):
    dag = one_task(lambda: [pay(quote(order)) for order in range(4)])
    once = Outage(quote, call=3, times=1, error=429, retry_after="1m")
    for _ in range(2):  # A line keeps nothing of the last simulation.
        run = simulate(dag, once)
        assert (run.state, run.calls["quote"], run.completed["quote"]) == ("success", 5, 4)

    run = simulate(dag, Outage(quote, call=3, error=400))
    assert (run.completed["quote"], run.completed["pay"]) == (2, 2)

    # The first call is held for two hours, so the second comes late.
    late = Outage(quote, times=1, error=429, retry_after="2h")
    run = simulate(dag, late, Outage(pay, "1h", call=2))
    assert run.state == "success"
    assert 3 * HOUR <= run.elapsed < 3 * HOUR + 20 * MINUTE

    run = simulate(dag, late, Outage(quote, after="1h", call=2, error=400))
    assert run.completed["quote"] == 1
    with pytest.raises(ValueError, match="call"):
        Outage(quote, call=0)


def test_a_script_counts_calls_from_threads():
    class SlowOutage(Outage):
        # It is read after the count of uses, and before that count goes up.
        times = property(lambda self: time.sleep(0.001) or 3, lambda self, value: None)

    script = Script([SlowOutage("work", call=5)], SimpleNamespace(elapsed=HOUR))

    def call(_):
        with suppress(ConnectionRefusedError), script.around("work", (), print):
            return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(filter(None, pool.map(call, range(40)))) == script.completed["work"] == 37
    assert script.calls["work"] == 40


def test_retries_back_off_until_the_budget_is_spent_and_results_repeat(simulate):
    dag = one_task(idle, retry=Retry(attempts=3, delays="1h"))
    first, again, other = (simulate(dag, Outage("work", error=500), start=START, seed=n) for n in (1, 1, 2))
    assert (first.states, first.calls["work"], first.retries) == ({"work": "failed"}, 3, {"work": 2})
    assert 1.6 * HOUR < first.elapsed < 2.5 * HOUR
    assert first.timeline == again.timeline != other.timeline


@pytest.mark.parametrize(("when", "happened"), [("after", True), ("before", False)])
def test_a_crash_leaves_an_effect_in_doubt_until_it_is_settled(simulate, when, happened):
    dag = one_task(lambda: pay(1))
    run = simulate(dag, Crash(pay, when=when), Settle(pay, happened=happened, result="receipt 1", after="3h"))
    assert (run.results, run.calls["pay"], run.retries) == ({"work": "receipt 1"}, 1, {"work": 0})
    assert run.elapsed > 3 * HOUR
    assert f"The worker is killed {when} pay." in run.timeline


def test_an_adopted_task_with_no_retry_left_can_be_resumed_past_an_effect_in_doubt(simulate):
    with DAG("adopted") as dag:
        task(lambda: pay(1), task_id="work", retries=1)()
    script = Crash(pay), Settle(pay, happened=True, after="1h"), Resume(after="2h")
    run = simulate(Plan(escalation=on_call).apply(dag), *script)
    assert (run.state, run.calls["pay"], run.elapsed // HOUR) == ("success", 1, 2)


def test_a_stopped_simulation_shows_who_waits_and_why(simulate):
    with DAG("stopped") as dag:
        task.blockable(lambda: approve("go") and None, task_id="ask")() >> task(idle)()
    run = simulate(dag, stop_after="2h")
    assert (run.state, run.elapsed) == ("running", 2 * HOUR)
    assert run.states == {"ask": "blocked", "idle": "pending"}
    assert run.reasons == {"ask": "human_approval_required"}


@pytest.mark.parametrize(
    ("script", "minutes", "outcome"),
    [
        ([Approve("big", after="90m", by="finance")], 90, "finance"),
        ([Reject(comment="too much")], 0, "too much"),
        ([Approve(after="5h")], 240, "Nobody answered"),
    ],
)
def test_approvals(simulate, script, minutes, outcome):
    run = simulate(one_task(lambda: approve("big", timeout="4h").by), *script)
    assert run.elapsed // MINUTE == minutes
    assert outcome in (run.results.get("work") or run.notes["work"])


def test_a_signal_and_a_gate(simulate):
    with DAG("waits") as dag:
        GateOperator(task_id="gate", until="3d") >> task.blockable(lambda: wait_for("go"), task_id="wait")()
    run = simulate(dag, Signal("go", {"n": 1}, after="3d5h"))
    assert (run.results["wait"], run.elapsed // MINUTE) == ({"n": 1}, 77 * 60)


def test_a_person_resumes_or_cancels(simulate):
    run = simulate(one_task(idle), Outage("work", "1h", error=401), Resume(after="2h"))
    assert (run.state, run.elapsed // MINUTE) == ("success", 120)
    run = simulate(one_task(lambda: Variable.get("absent")), Cancel(after="1m"))
    assert run.states == {"work": "cancelled"}
    assert "credential_or_permission_missing" in run.timeline


def test_a_failed_plan_is_undone(simulate):
    with DAG("saga") as dag:
        task.blockable(lambda: [pay(1), pay(2)], task_id="buy")() >> task.blockable(idle)()
    run = simulate(Plan(compensate=True).apply(dag), Outage("idle", error=422), Outage(cancel, times=1))
    assert (run.state, run.calls["cancel"], run.completed["cancel"]) == ("failed", 3, 2)


def test_generations(simulate):
    def count():
        pay(1)
        return seen if (seen := restore("seen", 0)) == 2 else continue_as_new(seen=seen + 1)

    run = simulate(one_task(count, Plan()))
    assert (run.generations, run.results, run.calls["pay"]) == (3, {"work": 2}, 1)


def test_a_plan_given_as_data(simulate):
    nodes = [{"id": "price", "tool": "quote", "args": {"order": 2}}]
    nodes.append({"id": "paid", "tool": "pay", "args": {"order": "${price}"}})
    with DAG("data") as dag:
        run_plan(task(lambda: {"nodes": nodes}, task_id="planner")(), [quote, pay])
    run = simulate(dag, Outage(quote, "1m"), Crash("paid"))
    assert (run.calls["paid"], run.calls["pay"]) == (2, 1)
    assert (run.state, run.results["paid"]) == ("success", "receipt 200")


def test_airflow_decides_what_runs(simulate):
    with DAG("shapes", params={"extra": 0}) as dag:

        @task(multiple_outputs=True)
        def config(params=None):
            return {"extra": params["extra"]}

        @task_group
        def each(order):
            return task(lambda n: n + 1, task_id="second")(task(lambda n: n * 2, task_id="first")(order))

        @task
        def total(parts, extra, day="{{ ds }}"):
            return sum(parts) + extra

        orders = task(lambda: [1, 2], task_id="orders")()
        summed = total(each.expand(order=orders), config()["extra"])
        left, right = task(lambda: 1 / 0, task_id="left")(), EmptyOperator(task_id="right")
        summed >> task.branch(lambda: "left", task_id="choose")() >> [left, right]
        left >> task(idle, task_id="after")()
        left >> task(idle, task_id="rescue", trigger_rule="one_failed")()
        left >> task(idle, task_id="tidy")().as_teardown()

    for guarded in (False, True):
        run = simulate(Plan().apply(dag) if guarded else dag, conf={"extra": 10})
        assert (run.state, run.results["total"]) == ("failed", 18)
        assert {name for name, state in run.states.items() if state == "failed"} == {"left", "after"}
        assert [run.states[name] for name in ("right", "rescue", "tidy")] == ["cancelled", *["succeeded"] * 2]
        assert "division by zero" in run.timeline


class ThirdLook(BaseTrigger):
    def serialize(self):
        return f"{__name__}.ThirdLook", {}

    async def run(self):
        for _ in range(2):
            await asyncio.sleep(3600)
        yield TriggerEvent({})


def test_sensors_triggers_and_sleeps_are_on_the_virtual_clock(simulate):
    with DAG("clocks") as dag:
        (
            TimeDeltaSensor(task_id="defers", delta=5 * HOUR, deferrable=True)
            >> GateOperator(task_id="trigger", until=ThirdLook())
            >> task(lambda: time.sleep(3600), task_id="sleeps")()
            >> PythonSensor(
                task_id="reschedules",
                python_callable=lambda: datetime.now(timezone.utc) > START + 8.5 * HOUR,
                mode="reschedule",
                poke_interval=3600,
            )
        )
    run = simulate(dag, start=START)
    assert (run.state, run.elapsed // MINUTE) == ("success", 9 * 60)


@pytest.mark.parametrize("mode", ["poke", "reschedule"])
@pytest.mark.parametrize(("soft_fail", "state"), [(False, "failed"), (True, "cancelled")])
def test_a_sensor_times_out_though_it_blocks_again_and_again(simulate, mode, soft_fail, state):
    pokes = itertools.count(1)

    def is_there():
        if next(pokes) % 3 == 0:
            raise Blocked("external_rate_limit", "Slow down.", retry_after="1m")
        return False

    with DAG("throttled_sensor") as dag:
        blockable(PythonSensor)(
            task_id="wait",
            python_callable=is_there,
            mode=mode,
            poke_interval=600,
            timeout=HOUR,
            soft_fail=soft_fail,
        )
    run = simulate(Plan(timeout="6h").apply(dag))
    assert run.states == {"wait": state}
    assert HOUR <= run.elapsed < 1.5 * HOUR


def test_a_task_that_starts_in_the_triggerer(simulate):
    with DAG("early") as dag:
        DateTimeSensorAsync(task_id="wait", target_time=START + HOUR, start_from_trigger=True)
    run = simulate(dag, start=START)
    assert (run.state, run.elapsed // MINUTE) == ("success", 60)


def test_a_sleep_counts_against_the_plans_timeout(simulate):
    run = simulate(one_task(lambda: time.sleep(7200), Plan(timeout="1h")))
    assert (run.state, round(run.elapsed / MINUTE)) == ("failed", 60)


def test_async_bodies_and_real_notifiers(simulate):
    @effect(key="{order}", idempotent=True)
    async def ship(order, *, idempotency_key):
        return order

    async def work():
        return await asyncio.gather(ship(1), ship(2))

    heard = []
    dag = one_task(work, escalation=Escalation("team", "1h", heard.append, notify_after=0))
    run = simulate(dag, Outage(ship, "30s"), Crash(ship), notify=True)
    assert run.results == {"work": [1, 2]}
    assert heard == run.messages != []


def test_what_is_not_simulated_is_an_error_that_no_task_can_swallow(simulate):
    def work(ti=None):
        try:
            ti.get_dagrun_state("other", "run")
        except Exception:
            return

    with pytest.raises(NotSimulated, match="'work' sent Airflow the request GetDagRunState"):
        simulate(one_task(work))


def test_a_line_that_a_successful_run_never_met_is_an_error(simulate):
    with pytest.raises(ValueError, match=r"without meeting Outage\('wrok'\)"):
        simulate(one_task(idle), Outage("wrok"))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Outage("x", "soon"), "lasts='soon'"),
        (lambda: Outage("x", error=200), "error=200"),
        (lambda: Outage("x", retry_after=1), "needs an HTTP status"),
        (lambda: Crash("x", when="during"), "when='during'"),
    ],
)
def test_a_bad_line_names_its_fault(make, words):
    with pytest.raises(ValueError, match=words):
        make()
