"""A loop that goes on from its cursor skips its own earlier rounds, and nothing else."""

import pytest

from airflow_blocked import effect, restore, save
from airflow_blocked.testing import Crash, Outage
from tests.dag_helpers.replays import new_id, one_task, pay, throttled, upload, world


@effect(key="{batch}")
def open_batch(batch):
    world.call("open", batch)


@effect(key="{item}")
def add(item):
    world.call("add", item)


def fill_a_batch():
    start = restore("next", 0)
    open_batch(new_id())
    for number in range(start, 4):
        add(new_id())
        upload()
        save("next", number + 1)


ITEMS = ["id-2", "id-3", "id-4", "id-5"]


@pytest.mark.parametrize("refused", [[1], [2], [3], [4], [2, 4, 5]], ids=str)
def test_a_call_before_a_cursor_loop_keeps_its_result_though_the_loop_makes_it_too(simulate, refused):
    world.fail("add", throttled(), at=refused)
    run = simulate(one_task(fill_a_batch))
    assert (run.state, world.got("open"), world.got("add")) == ("success", ["id-1"], ITEMS)


@pytest.mark.parametrize("killed_round", [1, 3])
def test_a_cursor_loop_that_is_killed_repeats_nothing(simulate, killed_round):
    run = simulate(one_task(fill_a_batch), Crash(upload, call=killed_round))
    assert (run.state, world.got("open"), world.got("add")) == ("success", ["id-1"], ITEMS)


def test_a_call_after_a_finished_cursor_loop_gets_no_result_of_the_loop(simulate):
    def body():
        for number in range(restore("next", 0), 3):
            add(new_id())
            save("next", number + 1)
        open_batch(new_id())
        upload()

    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("open"), len(world.got("add"))) == ("success", ["id-4"], 3)


@pytest.mark.parametrize("refused", [2, 5])
def test_two_cursor_loops_each_keep_their_own_rounds(simulate, refused):
    def body():
        starts = {name: restore(name, 0) for name in ("first", "second")}
        for number in range(starts["first"], 3):
            add(new_id())
            save("first", number + 1)
        open_batch(new_id())
        for number in range(starts["second"], 3):
            add(new_id())
            save("second", number + 1)

    world.fail("add", throttled(), at=[refused])
    run = simulate(one_task(body))
    assert (run.state, world.got("open")) == ("success", ["id-4"])
    assert world.got("add") == ["id-1", "id-2", "id-3", "id-5", "id-6", "id-7"]


@pytest.mark.parametrize("refused", [2, 4, 5])
def test_nested_cursor_loops_need_nobody(simulate, refused):
    def body():
        for page in range(restore("page", 0), 2):
            for row in range(restore(f"row of {page}", 0), 3):
                pay(f"{page}.{row}")
                save(f"row of {page}", row + 1)
            save("page", page + 1)

    world.fail("pay", throttled(), at=[refused])
    run = simulate(one_task(body))
    assert (run.state, world.got("pay")) == ("success", ["0.0", "0.1", "0.2", "1.0", "1.1", "1.2"])


def test_a_cursor_that_is_saved_only_now_and_then_repeats_no_round_since(simulate):
    def body():
        number = restore("next", 0)
        while number < 6:
            add(new_id())
            number += 1
            if number % 3 == 0:
                save("next", number)

    world.fail("add", throttled(), at=[6])
    run = simulate(one_task(body))
    assert (run.state, world.got("add")) == ("success", [f"id-{number}" for number in range(1, 7)])


def test_a_list_that_grows_is_restored_as_it_was_last_saved(simulate):
    def body():
        done = restore("done", [])
        while len(done) < 5:
            done.append(pay(len(done)))
            save("done", done)
        return done

    world.fail("pay", throttled(), at=[3, 5])
    run = simulate(one_task(body))
    assert run.results == {"work": [f"receipt {order}" for order in range(5)]}
