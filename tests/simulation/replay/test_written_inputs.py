"""A replayed effect changes its input as the call did, in place and at any depth."""

from dataclasses import asdict, dataclass, field

from airflow_blocked import effect
from airflow_blocked.testing import Outage
from tests.dag_helpers.replays import one_task, pay, upload, world


@dataclass
class Line:
    sku: str
    label: str = ""


@dataclass
class Order:
    id: int
    lines: list
    status: str = "new"
    notes: dict = field(default_factory=dict)


def test_a_replay_makes_the_changes_deep_within_an_object(simulate):
    @effect(key="{order.id}")
    def ship(order):
        world.call("ship", order.id)
        order.status, order.lines[0].label, order.notes["tracking"] = "shipped", "L1", "T1"

    def body():
        line = Line("a")
        order = Order(1, [line])
        ship(order)
        upload()
        return [asdict(order), line.label]

    shipped = Order(1, [Line("a", "L1")], "shipped", {"tracking": "T1"})
    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.results, world.got("ship")) == ({"work": [asdict(shipped), "L1"]}, [1])


def test_a_replay_appends_to_the_very_list_that_a_dict_holds(simulate):
    @effect(key="{order[id]}")
    def ship(order):
        world.call("ship", order["id"])
        order["status"] = "shipped"
        order["log"].append("T1")

    def body():
        log = []
        order = {"id": 1, "log": log}
        ship(order)
        upload()
        return [order, log]

    run = simulate(one_task(body), Outage(upload, times=2))
    assert run.results == {"work": [{"id": 1, "log": ["T1"], "status": "shipped"}, ["T1"]]}
    assert world.got("ship") == [1]


def test_rows_that_an_effect_has_marked_are_marked_in_every_list_that_holds_them(simulate):
    @effect(key="batch")
    def pay_together(rows):
        for row in rows:
            world.call("pay", row["id"])
            row["is_paid"] = True

    def body():
        rows = [{"id": number, "is_paid": False} for number in range(3)]
        pay_together(rows[:2])
        upload()
        for row in rows:
            if not row["is_paid"]:
                pay(row["id"])

    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("pay")) == ("success", [0, 1, 2])
