"""Which results a body is given when it runs again."""

from itertools import count

import pytest
from airflow.sdk import DAG, task

from airflow_blocked import Blocked, effect, restore, save, step


def one_task(body):
    with DAG("one") as dag:
        task.blockable(body, task_id="work")()
    return dag


def blocker(at):
    """Blocks the first time that it is given ``at``."""
    pending = {at}

    def block(number=None):
        if number in pending:
            pending.clear()
            step(lambda: None)()  # So that the step before it is not taken for the cause.
            raise Blocked("missing_input", "Not yet.")

    return block


@pytest.mark.parametrize("blocked_round", range(4))
def test_a_loop_that_goes_on_from_its_cursor_gets_no_result_of_an_earlier_round(simulate, blocked_round):
    queue, stamps, block, handled = count(), count(), blocker(blocked_round), []

    @step
    def take():
        return next(queue)

    @step
    def stamp():
        return next(stamps)

    def body():
        start = restore("round", 0)
        begun = stamp()
        for number in range(start, 4):
            block(number)
            handled.append((begun, take()))
            save("round", number + 1)

    assert simulate(one_task(body)).state == "success"
    assert handled == [(0, 0), (0, 1), (0, 2), (0, 3)]


class Shelf:
    def __init__(self, name):
        self.name, self.reads = name, 0

    @step
    def read(self):
        self.reads += 1
        return self.name.upper()


def by_closure(name):
    @step
    def read():
        return name.upper()

    return read()


@pytest.mark.parametrize("read", [by_closure, lambda name: Shelf(name).read()])
def test_a_step_gets_its_own_result_though_the_order_of_calls_changes(simulate, read):
    listings, block = iter(["ab", "cba"]), blocker(None)

    def body():
        found = {name: read(name) for name in next(listings)}
        block()
        return found

    run = simulate(one_task(body))
    assert (run.results["work"], run.calls["read"]) == ({"a": "A", "b": "B", "c": "C"}, 3)


def test_effects_that_a_factory_makes_in_a_body_share_no_receipt(simulate):
    def booker(what):
        return effect(key="{trip}")(lambda trip: what)

    run = simulate(one_task(lambda: [booker("hotel")(1), booker("flight")(1)]), stop_after="1h")
    assert run.reasons == {"work": "policy_guardrail"}
