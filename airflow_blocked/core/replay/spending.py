"""Which calls may begin under a plan's limits, so that a task passes one by at most one call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal

from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.journal import Outcome

Amounts = Mapping[str, Decimal]


class Reservations:
    """A call's cost includes that of the calls within it, so it competes only with those beside it."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self._dearest: dict[str, dict[str, Decimal]] = {}
        self._running: dict[Call | None, set[Call]] = defaultdict(set)
        for outcome in outcomes:
            # Only a step that returned, or a call that spent, is sure to have its cost in the journal.
            if outcome.cost or (outcome.kind == "step" and outcome.status == "returned"):
                self._note(outcome.name, outcome.cost)

    def _note(self, name: str, cost: Amounts) -> None:
        dearest = self._dearest.setdefault(name, {})
        for unit, amount in cost.items():
            dearest[unit] = max(dearest.get(unit, amount), amount)

    def has_room(self, call: Call, left: Amounts) -> bool:
        """Whether something would be left if each call under way cost as much as its function ever has."""
        if self._dearest.get(call.name) == {}:
            return True
        room = dict(left)
        for other in self._running[call.scope.call]:
            if (dearest := self._dearest.get(other.name)) is None:
                return False
            for unit in room.keys() & dearest.keys():
                room[unit] -= max(dearest[unit] - (other.cost or {}).get(unit, 0), Decimal(0))
        return all(amount > 0 for amount in room.values())

    def begin(self, call: Call) -> None:
        self._running[call.scope.call].add(call)

    def end(self, call: Call, *, returned: bool) -> None:
        self._running[call.scope.call].discard(call)
        if returned or call.cost:
            self._note(call.name, call.cost or {})
