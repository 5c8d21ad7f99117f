"""Properties of the pure rules of replay."""

from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from airflow_blocked.core import effects
from airflow_blocked.core.protocol import Receipt
from airflow_blocked.core.replay import journal, stops
from airflow_blocked.core.replay.journal import Mark, Outcome
from airflow_blocked.core.replay.record import Record
from airflow_blocked.core.replay.replay import Replay
from airflow_blocked.core.replay.spending import Reservations


def run_over(entries, made=()):
    """A run that has read ``entries`` as they are stored, and appends to them."""
    receipts = [Receipt(effect, effect, effect, "confirmed") for effect in made]
    return Replay(Record(journal.read(journal.write(entries))), receipts, "", entries.append)


def begin(replay, key, kind="step"):
    call = replay.begin(replay.root, kind, "pay" if kind == "effect" else key, key, (), has_input=True)
    call.effect = f"pay/{key}" if kind == "effect" else ""
    return call


def finish(replay, call, value):
    replay.remember(call, Outcome(call.id, "step", "returned", call.name, Raw(str(value).encode())))
    replay.end(call, "returned")


def pay(replay, key):
    call = begin(replay, key, "effect")
    replay.path.bind(call, replay.reach(call, is_made=False))
    replay.end(call, "returned")
    return call.effect


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans())), st.randoms())
def test_equal_calls_keep_their_places_whichever_of_them_finish(calls, random):
    first = run_over(entries := [])
    begun = [(begin(first, key), place, finishes) for place, (key, finishes) in enumerate(calls)]
    for call, place, finishes in random.sample(begun, len(begun)):
        if finishes:
            finish(first, call, place)

    second = run_over(entries)
    found = [begin(second, key).recorded for key, _ in calls]
    assert [each and int(bytes(each.value)) for each in found] == [
        place if finishes else None for place, (_, finishes) in enumerate(calls)
    ]


@given(st.sets(st.sampled_from("abcd"), min_size=1), st.sets(st.sampled_from("abcd")), st.booleans())
def test_a_new_effect_needs_every_receipt_met_or_the_stop_reached(paid, met, comes_back):
    first = run_over(entries := [])
    made = [pay(first, key) for key in sorted(paid)]
    first.end(upload := begin(first, "upload"), "refused")
    first.stop(stops.plan(first, "obstacle", (), [upload]))

    second = run_over(entries, made)
    for key in met:
        second.path.meet(f"pay/{key}")
    if comes_back:
        begin(second, "upload")
    in_the_way = second.path.in_the_way(begin(second, "new", "effect"))
    assert set(in_the_way) == (set() if comes_back else {f"pay/{key}" for key in paid - met})


@given(st.integers(1, 40))
def test_every_step_is_refreshed_in_the_end_and_the_older_ones_less_often(count):
    entries, refreshed = [], dict.fromkeys(range(count), 0)
    for _ in range(70):
        run = run_over(entries)
        for number in range(count):
            call = begin(run, f"step{number}")
            if run.is_good(call, "", "", 0):
                call.replayed = True
                run.end(call, "returned")
            else:
                refreshed[number] += call.recorded is not None
                finish(run, call, number)
        run.stop(stops.plan(run, "own_wait", (), []))
    assert list(refreshed.values()) == sorted(refreshed.values())
    assert (refreshed[0] > 0, refreshed[count - 1]) == (True, 69)
    assert sum(refreshed.values()) <= 70 * 5


@given(st.lists(st.sampled_from(["step", "effect", "answer", "sleep"])))
def test_to_drop_the_steps_keeps_all_else(kinds):
    outcomes = [Outcome(f"/{n}.0", kind, "returned") for n, kind in enumerate(kinds)]
    assert list(Record([*outcomes, Mark("dropped")]).outcomes.values()) == [
        each for each in outcomes if each.kind != "step"
    ]


@given(
    st.integers(1, 30), st.dictionaries(st.sampled_from("abc"), st.integers(0, 9), min_size=1), st.randoms()
)
def test_a_limit_is_passed_by_at_most_one_call(limit, costs, random):
    run, reservations, running, spent = run_over([]), Reservations([]), [], 0
    for _ in range(200):
        call = begin(run, random.choice(sorted(costs)))
        if spent < limit and reservations.has_room(call, {"usd": Decimal(limit - spent)}):
            reservations.begin(call)
            running.append(call)
        if running and random.random() < 0.3:
            done = running.pop(random.randrange(len(running)))
            done.cost, spent = {"usd": Decimal(costs[done.name])}, spent + costs[done.name]
            reservations.end(done, returned=True)
    assert spent + sum(costs[call.name] for call in running) < limit + max(costs.values()) + 1


parts = st.dictionaries(st.sampled_from(["order", "amount", "self.id"]), st.sampled_from("12"))


@given(parts, parts)
def test_a_part_that_differs_is_always_named(first, second):
    differing = effects.differences({name: [each] for name, each in first.items()}, second)
    assert differing.keys() >= {name for name in first.keys() & second.keys() if first[name] != second[name]}
    assert not (first == second and differing)
