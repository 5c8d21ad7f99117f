"""The code is edited while its task is parked."""

import pytest

from airflow_blocked.testing import Outage
from tests.dag_helpers.replays import STOPPED, one_task, upload, world

IMPORTS = """
from airflow_blocked import effect, restore, save, step
from tests.dag_helpers.replays import upload, world
"""

WIRE = """
@step
def reference():
    # The bank wants a new one for each wire.
    return "ref-" + str(world.call("reference"))


@effect(key="{reference}")
def wire(reference):
    world.call("wire", reference)


def work():
    wire(reference())
    upload()
"""

PAGES = """
@step
def next_page():
    return world.call("page")


def work():
    for number in range(restore("next", 0), 4):
        world.call("connect")
        world.call("load", next_page())
        save("next", number + 1)
"""

TOTAL = """
@step
def total():
    world.call("total")
    return 100


def work():
    found = total()
    upload()
    return found
"""


@pytest.fixture
def edited(load):
    """A Dag whose first launch runs the source as it is, and whose later ones run it with the edit."""

    def make(source, old, new):
        assert old in source

        def body():
            is_first = world.call("launch") == 1
            return load("edited_work", IMPORTS + (source if is_first else source.replace(old, new))).work()

        return one_task(body)

    return make


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The bank wants", "Our bank asks for"),
        ('str(world.call("reference"))', "str(\n        world.call('reference'),\n    )"),
        ("@step", "LIMIT = 5\n\n\n@step"),
        ('    world.call("wire"', '    # This cannot be undone.\n    world.call("wire"'),
        ("def work():\n", "def work():\n    print('Wiring.')\n"),
    ],
    ids=["comment", "layout", "line_above", "comment_in_the_effect", "line_in_the_body"],
)
def test_an_edit_that_changes_no_call_repeats_none(simulate, edited, old, new):
    run = simulate(edited(WIRE, old, new), Outage(upload, times=1))
    assert (run.state, world.got("wire"), run.calls["reference"]) == ("success", ["ref-1"], 1)


def test_an_edited_step_keeps_its_old_result_if_an_effect_was_made_from_it(simulate, edited):
    run = simulate(edited(WIRE, '"ref-"', '"wire-"'), Outage(upload, times=1))
    assert (run.state, world.got("wire")) == ("success", ["ref-1"])


def test_an_edited_step_that_no_effect_rests_on_runs_again(simulate, edited):
    run = simulate(edited(TOTAL, "100", "200"), Outage(upload, times=2))
    assert (run.results, run.calls["total"]) == ({"work": 200}, 2)


def test_an_effect_whose_code_is_edited_keeps_its_receipt(simulate, edited):
    dag = edited(WIRE, '"wire", reference', '"wire", reference.upper()')
    run = simulate(dag, Outage(upload, times=1))
    assert (run.state, world.got("wire")) == ("success", ["ref-1"])


def test_an_effect_that_is_renamed_is_not_made_again(simulate, edited):
    run = simulate(edited(WIRE, " wire(", " send_wire("), Outage(upload, times=1))
    assert world.got("wire") == ["ref-1"]
    assert run.state == "success" or run.reasons == STOPPED


def test_an_effect_with_a_name_of_its_own_may_be_renamed(simulate, edited):
    named = WIRE.replace("@effect(", '@effect(name="payout", ')
    run = simulate(edited(named, " wire(", " send_wire("), Outage(upload, times=1))
    assert (run.state, world.got("wire")) == ("success", ["ref-1"])


def test_an_effect_that_is_renamed_may_take_its_old_name_along(simulate, edited):
    old = WIRE[WIRE.index("@effect") :]
    new = old.replace("@effect(", '@effect(name="wire", ').replace(" wire(", " send_wire(")
    run = simulate(edited(WIRE, old, new), Outage(upload, times=1))
    assert (run.state, world.got("wire")) == ("success", ["ref-1"])


@pytest.mark.parametrize("blocked_round", [2, 3])
@pytest.mark.parametrize("line", ["# Pages come in order.", "print('Loading.')"], ids=["comment", "code"])
def test_a_line_that_is_added_above_a_cursor_loop_brings_back_no_page(simulate, edited, line, blocked_round):
    world.fail("connect", ConnectionRefusedError(), at=[blocked_round])
    run = simulate(edited(PAGES, "def work():\n", f"def work():\n    {line}\n"))
    assert (run.state, world.got("load")) == ("success", [1, 2, 3, 4])
