"""The shape of a plan that runs as the instances of one mapped task, and whose turn it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

Outcome = Literal["succeeded", "failed", "skipped"]
Turn = Literal["go", "wait", "failed", "skipped"]


class Slot(Struct, frozen=True, array_like=True):
    """One node. Its place in the layout is its map index, and its parents come before it."""

    name: str
    parents: tuple[int, ...] = ()


def is_ordered(slots: Sequence[Slot]) -> bool:
    return all(0 <= parent < index for index, slot in enumerate(slots) for parent in slot.parents)


def turns(slots: Sequence[Slot], ended: Mapping[int, Outcome], waiting: Sequence[int]) -> dict[int, Turn]:
    """What becomes of each node that waits, by Airflow's rule ``all_success``."""
    known: dict[int, str] = dict(ended.items())
    result: dict[int, Turn] = {}
    for index in sorted(waiting):
        before = {known.get(parent, "wait") for parent in slots[index].parents}
        if "failed" in before:
            known[index] = result[index] = "failed"
        elif "skipped" in before:
            known[index] = result[index] = "skipped"
        else:
            result[index] = "wait" if "wait" in before else "go"
    return result
