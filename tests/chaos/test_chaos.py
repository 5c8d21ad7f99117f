"""
The services of docker-compose.yaml, killed again and again under 500 nodes with effects.

The seed picks the victims, the outages and the calls at which they come. Most kills come at the worst
moment: the fake service has made a change, and holds its answer until the victim is dead.
"""

import json
import os
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import sqlalchemy

from harness.client import Client
from harness.compose import ComposeStack
from harness.service import Answer, Service
from harness.waiting import until

pytestmark = pytest.mark.chaos

BATCHES, NODES = 5, 500
VICTIMS = {"worker": 8, "task": 6, "scheduler": 5, "triggerer": 5, "api-server": 5, "database": 4}
OUTAGES = 4
#: Airflow's own patience with a dead worker is 5 and 10 minutes, which would only make this longer.
IMPATIENT = {
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "60",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "90",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "15",
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "30",
}


class Keeper(threading.Thread):
    """Kills on request, and starts again whatever has died, as `restart: unless-stopped` does."""

    def __init__(self, stack, dice):
        super().__init__(daemon=True)
        self.stack, self.dice = stack, dice
        self.kills = Counter()
        self.lock, self.finished = threading.Lock(), threading.Event()

    def kill(self, victim, caller=None):
        with self.lock:
            print(f"{time.strftime('%X')} kill {victim}", flush=True)
            if victim == "database":
                self.stack.postgres.kill()
                time.sleep(self.dice.uniform(1, 8))
                self.stack.postgres.start()
            elif victim == "task":
                with suppress(ProcessLookupError):
                    os.kill(caller["pid"], signal.SIGKILL)
            else:
                self.stack.stop([name := caller["worker"] if victim == "worker" else victim], kill=True)
                self.stack.spawn(name)
            self.kills[victim] += 1

    def run(self):
        while not self.finished.wait(2):
            with self.lock:
                for name, process in list(self.stack.processes.items()):
                    if process.poll() is not None:
                        print(f"{time.strftime('%X')} {name} has died", flush=True)
                        self.stack.stop([name], kill=True)
                        self.stack.spawn(name)


class Shop(Service):
    """Makes a change for every request, but for one that repeats an idempotency key."""

    def __init__(self, dice):
        super().__init__()
        self.keeper, self.dice = None, dice
        self.changes, self.keys, self.under_way = [], set(), threading.Lock()
        self.down_until = 0
        victims = [victim for victim, count in VICTIMS.items() for _ in range(count)]
        troubles = dice.sample([*victims, *["outage"] * OUTAGES], len(victims) + OUTAGES)
        stride = NODES // len(troubles)
        self.troubles = {1 + n * stride + dice.randrange(stride): each for n, each in enumerate(troubles)}
        self.stumbles = {f"{batch}-ship-{dice.randrange(30)}" for batch in range(BATCHES) for _ in range(3)}
        self.script("/health", lambda call: 503 if self.is_down else 200)
        self.script("/quote", self.quote)
        self.script("/change", self.change)
        self.script("/find", lambda call: Answer(body=self.receipt(call.query["order"])))
        self.script("/broken", 500)

    @property
    def is_down(self):
        return time.time() < self.down_until

    def receipt(self, order):
        return f"receipt {order}" if order in self.changes else None

    def quote(self, call):
        if self.is_down:
            return 503
        if call.query["order"] in self.stumbles:
            self.stumbles.discard(call.query["order"])
            return 500
        return 200

    def change(self, call):
        if self.is_down:
            return 503
        order, key, trouble = call.query["order"], call.query.get("key"), None
        with self.under_way:
            if key is None or key not in self.keys:
                self.changes.append(order)
                self.keys.add(key)
                trouble = self.troubles.pop(len(self.changes), None)
        if trouble == "outage":
            self.down_until = time.time() + self.dice.uniform(25, 45)
            print(f"{time.strftime('%X')} outage", flush=True)
            # Once tasks have parked, so that a probe or its waker dies.
            threading.Timer(18, self.keeper.kill, [self.dice.choice(["triggerer", "api-server"])]).start()
        elif trouble:
            self.keeper.kill(trouble, {"pid": int(call.query["pid"]), "worker": call.query["worker"]})
        return Answer(body=self.receipt(order))


def be_on_call(airflow, shop):
    """Approve every question, and look up each change in doubt at the service, as a person would."""
    for cause in (
        airflow.http.get("/blocked/api/causes?status=needs_person").raise_for_status().json()["causes"]
    ):
        if cause["kind"] == "question":
            airflow.http.post(f"/blocked/api/blocks/{cause['oldest']['id']}/approve")
        elif cause["kind"] == "effect":
            query = "select e.id, label from blocked_effect e, blocked_cause c where about = e.key"
            (effect,) = airflow.sql(f"{query} and c.id = :id", id=int(cause["id"][1:]))
            receipt = shop.receipt(effect.label)
            verdict = {"happened": True, "result": receipt} if receipt else {"happened": False}
            airflow.http.post(f"/blocked/api/effects/e{effect.id}/settle", json=verdict)


@pytest.fixture(scope="module")
def aftermath():
    dice = random.Random(int(os.environ["CHAOS_SEED"]))
    home, shop = Path(tempfile.mkdtemp(prefix="blocked-chaos-")), Shop(dice)
    print(f"\nAirflow's logs are in {home}")
    settings = {**IMPATIENT, "AIRFLOW_CONN_SERVICE": shop.url, "PYTHONPATH": os.environ["PYTHONPATH"]}
    stack = ComposeStack(home, Path(__file__).parent / "dags", settings)
    keeper = shop.keeper = Keeper(stack, dice)
    with stack.running():
        airflow = Client(stack)
        runs = [airflow.trigger("orders", url=shop.url, batch=batch) for batch in range(BATCHES)]
        hopeless = airflow.trigger("hopeless", url=shop.url)

        def has_settled():
            with suppress(httpx.HTTPError, sqlalchemy.exc.DBAPIError):
                be_on_call(airflow, shop)
                ended = all(run.state in ("success", "failed") for run in (*runs, hopeless))
                return ended and not airflow.sql("select 1 from blocked_node where not settled")

        keeper.start()
        try:
            until(has_settled, "the runs to end", timeout=2400, every=3)
        finally:
            keeper.finished.set()
            keeper.join()
        (totals,) = airflow.sql("select sum(crashes) as sum, max(crashes) as most from blocked_node")
        print(f"Kills: {dict(keeper.kills)}. Tries lost: {totals.sum}, at most {totals.most} of one task.")
        print(f"Calls while down: {len(shop.calls(status=503))}. Messages: {len(shop.calls('/page'))}.")
        yield airflow, shop, runs, hopeless
    shop.close()


def orders_of(batch):
    kinds = {"charge": 40, "ship": 30, "mail": 30}
    return sorted(f"{batch}-{kind}-{number}" for kind, count in kinds.items() for number in range(count))


def test_every_kill_and_outage_came(aftermath):
    _, shop, _, _ = aftermath
    assert shop.troubles == {}
    assert all(shop.keeper.kills[victim] >= count for victim, count in VICTIMS.items())


def test_every_effect_was_made_once(aftermath):
    _, shop, _, _ = aftermath
    assert sorted(shop.changes) == [order for batch in range(BATCHES) for order in orders_of(batch)]


def test_no_task_failed_and_each_has_its_own_receipt(aftermath):
    _, _, runs, _ = aftermath
    for batch, run in enumerate(runs):
        assert {label: state for label, state in run.states().items() if state != "success"} == {}
        assert run.xcom("report") == [f"receipt {order}" for order in orders_of(batch)]


def spent(run):
    query = "select sum(n.retries), sum(n.crashes), max(p.retries) from blocked_node n join blocked_plan p "
    return run.airflow.sql(f"{query} on p.id = n.plan_id where p.run_id = :id", id=run.run_id)[0]


def test_a_budget_is_spent_exactly(aftermath):
    _, shop, _, hopeless = aftermath
    retries, crashes, of_plan = spent(hopeless)
    assert (hopeless.state, retries, of_plan) == ("failed", 20, 20)
    assert 6 + 20 <= len(shop.calls("/broken")) <= 6 + 20 + crashes


def test_no_kill_was_paid_for_with_a_retry(aftermath):
    airflow, _, _, _ = aftermath
    retries = airflow.sql("select text from blocked_event where kind = 'retry'")
    assert len(retries) > 20
    assert [text for (text,) in retries if "HTTP Error 50" not in text] == []


def test_no_block_is_left_open(aftermath):
    airflow, _, _, _ = aftermath
    assert airflow.sql("select id from blocked_block where ended_at is null") == []
    assert airflow.sql("select id from blocked_cause where closed_at is null and kind != 'platform'") == []


def test_every_due_message_was_delivered(aftermath):
    airflow, shop, _, _ = aftermath
    events = {event["id"]: event for event in (json.loads(call.body) for call in shop.calls("/page"))}
    due = airflow.sql(
        "select key, kind from blocked_message where due_at is not null or delivered_at is not null"
    )
    assert [message for message in due if message.key not in events] == []
    told, cleared = (
        {e["cause"] for e in events.values() if e["kind"] == kind} for kind in ("blocked", "cleared")
    )
    assert told <= cleared
    assert {"bank", "depot"} & {event["subject"] for event in events.values()}
