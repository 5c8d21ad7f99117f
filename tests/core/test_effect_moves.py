from typing import get_args

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from airflow_blocked.core import effects, journal


@given(
    st.sampled_from(get_args(effects.Status)), st.booleans(), st.booleans(), st.booleans(), st.timedeltas()
)
def test_a_change_that_may_be_out_there_is_sent_again_only_under_its_key(status, same, idempotent, asks, age):
    move = effects.next_move(status, same_input=same, idempotent=idempotent, can_reconcile=asks, age=age)
    if move == "run" and status not in ("absent", "undone"):
        assert (status, same, idempotent) == ("in_doubt", True, True)
        assert age < effects.IDEMPOTENCY_WINDOW
    assert (move == "replay") == (status == "confirmed" and same)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans())))
def test_a_replay_gives_each_call_its_kept_results_in_turn(calls):
    entries, kept = [], {key: [] for key in "abc"}
    for turn, (key, forgotten) in reversed(list(enumerate(calls))):  # The last to begin finishes first.
        entries.append(("step", "", key, turn, Raw(str(turn).encode())))
        if forgotten:
            entries.append(journal.forgetting(("", key, turn)))
        else:
            kept[key].insert(0, turn)
    replay = journal.Replay(journal.read(journal.write(entries)))
    for key, turns in kept.items():
        assert [int(bytes(replay.take("", key)[1])) for _ in turns] == turns
        assert replay.take("", key) is None
