"""What may be done with an outside change, given what is known of it."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

#: ``absent`` was refused or never made. An intent with no receipt is ``started`` while its try lives.
Status = Literal["absent", "started", "in_doubt", "confirmed", "undoing", "undo_in_doubt", "undone"]
Move = Literal["run", "reconcile", "replay", "wait", "doubt", "conflict"]

#: How long outside systems commonly remember an idempotency key.
IDEMPOTENCY_WINDOW = timedelta(hours=24)
IN_DOUBT: dict[Status, Status] = {"started": "in_doubt", "undoing": "undo_in_doubt"}


def next_move(
    status: Status, *, same_input: bool, idempotent: bool, can_reconcile: bool, age: timedelta
) -> Move:
    """``age`` is the time since the first intent that is still in doubt."""
    if status in ("absent", "undone"):
        return "run"
    if status in IN_DOUBT:
        return "wait"
    if status == "undo_in_doubt":
        return "doubt"
    if not same_input:
        return "conflict"
    if status == "confirmed":
        return "replay"
    if idempotent and age < IDEMPOTENCY_WINDOW:
        return "run"
    return "reconcile" if can_reconcile else "doubt"
