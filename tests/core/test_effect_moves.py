from datetime import timedelta
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core import effects


@given(
    st.sampled_from(get_args(effects.Status)), st.booleans(), st.booleans(), st.booleans(), st.timedeltas()
)
def test_a_change_that_may_be_out_there_is_sent_again_only_under_its_key(status, same, idempotent, asks, age):
    window = timedelta(minutes=5) if idempotent else None
    move = effects.next_move(status, same_input=same, idempotent=window, can_reconcile=asks, age=age)
    if move == "run" and status not in ("absent", "undone"):
        assert (status, same, idempotent) == ("in_doubt", True, True)
        assert age < window
    assert (move == "replay") == (status == "confirmed" and same)
