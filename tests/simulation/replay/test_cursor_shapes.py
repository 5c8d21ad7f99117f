"""A cursor stands for the rounds that it skips, wherever the loop and its ``save`` are."""

import pytest

from airflow_blocked import effect, restore, save, step
from airflow_blocked.testing import Crash, Outage
from tests.dag_helpers.replays import one_task, pay, upload, world


@effect(key="{about}")
def announce(about):
    world.call("announce", about)


@step
def page(number):
    return list(range(3 * number, 3 * number + 3)), number + 1 if number < 2 else None


@pytest.mark.parametrize(
    "fault", [Crash(page, call=2), Outage(page, "5m", call=2), Outage(pay, "5m", call=5)], ids=repr
)
def test_a_generator_may_keep_the_cursor_of_the_loop_that_reads_it(simulate, fault):
    def orders():
        number = restore("page", 0)
        while number is not None:
            rows, number = page(number)
            yield from rows
            save("page", number)

    def body():
        for order in orders():
            pay(order)

    assert (simulate(one_task(body), fault).state, world.got("pay")) == ("success", list(range(9)))


@pytest.mark.parametrize("fault", [Crash(upload, call=4), Outage(upload, "5m", call=4)], ids=repr)
def test_one_cursor_may_stand_for_two_nested_loops(simulate, fault):
    def body():
        first_file, first_row = restore("next", (0, 0))
        for file in range(first_file, 3):
            announce(file)
            for row in range(first_row if file == first_file else 0, 2):
                upload()
                pay(2 * file + row)
                save("next", (file, row + 1))

    assert simulate(one_task(body), fault).state == "success"
    assert (world.got("announce"), world.got("pay")) == ([0, 1, 2], list(range(6)))


def test_a_cursor_meets_an_effect_that_follows_the_save_in_its_round(simulate):
    def body():
        for order in range(restore("next", 0), 3):
            pay(order)
            save("next", order + 1)
            announce(order)
        upload()
        pay("fee")

    assert simulate(one_task(body), Crash(upload)).state == "success"
    assert (world.got("announce"), world.got("pay")) == ([0, 1, 2], [0, 1, 2, "fee"])
