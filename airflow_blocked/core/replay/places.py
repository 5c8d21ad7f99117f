"""Giving each call its id, so that equal calls keep their places from one run to the next."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

from airflow_blocked.core.replay import calls
from airflow_blocked.core.replay.calls import Scope
from airflow_blocked.core.replay.record import Record


class Places:
    def __init__(self, record: Record) -> None:
        self._record = record
        #: The calls that this run will not make, as a cursor has taken it past them.
        self.passed: set[str] = set(record.passed[None])
        self._next: dict[str, int] = {}
        self._waiting: dict[str, dict[str, None]] = {}
        self._taken: set[str] = set()
        #: The levels at which strands have been seen to share out their work in another way than before.
        self._shuffled: set[str] = set()

    def _peek(self, stem: str) -> tuple[str, int]:
        number = self._next.get(stem, 0)
        while (call_id := f"{stem}.{number}") in self.passed:
            number += 1
        return call_id, number

    def take(
        self, scope: Scope, key: str, *, has_input: bool = False, fits: Callable[[str], bool] = bool
    ) -> str:
        """
        :param has_input: The call can be told from others by that, so it is found on any strand.
        :param fits: Whether a place can be this call's. One that is not waits for the call that it fits.
        """
        call_id, number = self._peek(stem := f"{scope.id}/{key}")
        is_strand = self._record.positions and calls.is_strand(scope.id)
        if is_strand and has_input and call_id not in self._known and (lane := self._lane_with(scope, key)):
            scope.id = lane
            call_id, number = self._peek(stem := f"{lane}/{key}")
        if stem in self._waiting and (earlier := next(filter(fits, self._waiting[stem]), None)):
            del self._waiting[stem][call_id := earlier]
        else:
            while not fits(call_id):
                self._waiting.setdefault(stem, {})[call_id] = None
                self._next[stem] = number + 1
                call_id, number = self._peek(stem)
            self._next[stem] = number + 1
        scope.is_new = False
        if is_strand and call_id in self._known:
            self._taken.add(call_id)
            self._untaken[scope.id] -= 1
        return call_id

    def is_taken(self, call_id: str) -> bool:
        stem, _, number = call_id.rpartition(".")
        is_left = call_id in self.passed or call_id in self._waiting.get(stem, ())
        return int(number) < self._next.get(stem, 0) and not is_left

    def is_unclaimed(self, call_id: str) -> bool:
        return not (self.is_taken(call_id) or call_id in self.passed)

    def _lane_with(self, scope: Scope, key: str) -> str | None:
        """The strand that made this call before, when items have changed their order or their worker."""
        level, outcomes = calls.level_of(f"{scope.id}/"), self._record.outcomes
        found = [each for each in self._by_key.get((level, key), ()) if each not in self.passed]
        # A strand that has used up its own record is simply going on, and an equal call is not its own.
        if self._untaken[scope.id] > 0 and (scope.is_new or len(found) == 1):
            self._shuffled.add(level)
        is_only_one = scope.is_new and len(found) == 1 and len(self._untaken) > 1
        if not (level in self._shuffled or is_only_one):
            return None
        with_outcome = [each for each in found if each in outcomes] or found
        # Of several equal calls, none is known to be this one.
        is_its_own = len(with_outcome) == 1 and with_outcome[0] not in self._taken
        return calls.scope_of(with_outcome[0]) if is_its_own else None

    @cached_property
    def _known(self) -> set[str]:
        record = self._record
        ids = {*record.outcomes, *record.furthest, *(intent.id for intent in record.intents.values())}
        return {each for each in ids if calls.is_strand(calls.scope_of(each))}

    @cached_property
    def _untaken(self) -> Counter[str]:
        return Counter(map(calls.scope_of, self._known))

    @cached_property
    def _by_key(self) -> dict[tuple[str, str], list[str]]:
        found = defaultdict(list)
        for call_id in self._known:
            found[calls.level_of(call_id), calls.key_of(call_id)].append(call_id)
        return found
