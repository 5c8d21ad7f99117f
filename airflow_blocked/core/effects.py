"""What may be done with an outside change, given what is known of it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

#: ``absent`` was refused or never made. An intent with no receipt is ``started`` while its try lives.
Status = Literal["absent", "started", "in_doubt", "confirmed", "undoing", "undo_in_doubt", "undone"]
Move = Literal["run", "reconcile", "replay", "wait", "doubt", "conflict"]
#: For each part of an effect's input, by name, the digests that are the same input.
Inputs = dict[str, list[str]]

SETUP = "the set-up of "
#: How long outside systems commonly remember an idempotency key.
IDEMPOTENCY_WINDOW = timedelta(hours=24)
IN_DOUBT: dict[Status, Status] = {"started": "in_doubt", "undoing": "undo_in_doubt"}


def in_doubt(title: str) -> str:
    return f"{title} began and left no receipt, so it may or may not have happened."


def setup_of(part: str) -> str:
    """The name of what counts of a part only when two tasks come to one key."""
    return SETUP + part


def differences(first: Inputs, given: Mapping[str, str]) -> dict[str, str]:
    """The parts in which a call differs from the first. One that an edit has added or removed does not."""
    found = {name: given[name] for name in first.keys() & given.keys() if given[name] not in first[name]}
    added = {name: given[name] for name in given.keys() - first.keys() if name.isidentifier()}
    removed = [first[name] for name in first.keys() - given.keys() if name.isidentifier()]
    # An argument that has been renamed must have kept its value.
    is_renamed = added and any(set(digests).isdisjoint(added.values()) for digests in removed)
    return {**found, **added} if is_renamed else found


def next_move(
    status: Status, *, same_input: bool, idempotent: timedelta | None, can_reconcile: bool, age: timedelta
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
    if idempotent and age < idempotent:
        return "run"
    return "reconcile" if can_reconcile else "doubt"
