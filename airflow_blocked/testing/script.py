"""Playing a script: which of its lines apply now, and which have been used."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from airflow_blocked.ledger.watchdog import Begin
from airflow_blocked.testing.clock import Clock
from airflow_blocked.testing.faults import Crash, Outage
from airflow_blocked.testing.people import Action

Line = Outage | Crash | Action


class Script:
    def __init__(self, lines: Sequence[Line], clock: Clock) -> None:
        for line in lines:
            if not isinstance(line, Line):
                raise TypeError(f"{line!r} is not a line of a script, such as Outage(...) or Approve(...).")
        self._lines = lines
        self._clock = clock
        self._outages = [line for line in lines if isinstance(line, Outage)]
        self._crashes = [line for line in lines if isinstance(line, Crash)]
        self._actions = [line for line in lines if isinstance(line, Action)]
        self._uses: Counter[Line] = Counter()
        self._passes: Counter[Crash | Outage] = Counter()
        #: When each outage begins. One that waits for a call is added at that call.
        self._begins: dict[Outage, timedelta] = {each: each.after for each in self._outages if not each.call}
        # A body may make its calls from several threads.
        self._lock = threading.RLock()
        self.calls: Counter[str] = Counter()
        self.completed: Counter[str] = Counter()

    @property
    def unused(self) -> list[Line]:
        return [line for line in self._lines if not self._uses[line]]

    @property
    def moments(self) -> list[datetime]:
        offsets = [action.after for action in self._actions]
        with self._lock:
            for outage, begins in self._begins.items():
                offsets += filter(None, (begins, outage.lasts and begins + outage.lasts))
        return [self._clock.start + offset for offset in offsets]

    def _under_way(self) -> list[Outage]:
        elapsed = self._clock.elapsed
        with self._lock:
            return [
                each
                for each in self._outages
                if self._begins.get(each, timedelta.max) <= elapsed
                and (each.lasts is None or elapsed < self._begins[each] + each.lasts)
                and self._uses[each] != each.times
            ]

    @property
    def is_in_timed_outage(self) -> bool:
        return any(self._uses[each] and each.times is None for each in self._under_way())

    def is_up(self, dependency: str) -> bool | None:
        """``None`` if the script does not speak of it."""
        if not any(outage.name == dependency for outage in self._outages):
            return None
        return not any(outage.name == dependency for outage in self._under_way())

    @contextmanager
    def around(self, name: str, aliases: Collection[str], kill: Callable[[str], None]) -> Iterator[None]:
        """Count one call of the author's code, and do to it what the script says."""
        names = {name, *aliases}
        self._crash_if_due("before", names, kill)
        with self._lock:
            self.calls[name] += 1
            self._begin_if_due(names)
            for outage in self._under_way():
                if outage.name in names:
                    self._uses[outage] += 1
                    raise outage.error()
        yield
        with self._lock:
            self.completed[name] += 1
        self._crash_if_due("after", names, kill)

    def _begin_if_due(self, names: Collection[str]) -> None:
        elapsed = self._clock.elapsed
        for outage in self._outages:
            if outage.name in names and outage.after <= elapsed:
                self._passes[outage] += 1
                if self._passes[outage] == outage.call:
                    self._begins[outage] = elapsed

    def _crash_if_due(self, when: str, names: Collection[str], kill: Callable[[str], None]) -> None:
        here = [crash for crash in self._crashes if crash.when == when and crash.name in names]
        with self._lock:
            self._passes.update(here)
            due = next((crash for crash in here if self._passes[crash] == crash.call), None)
            if due:
                self._uses[due] += 1
        if due:
            kill(f"The worker is killed {when} {due.name}.")

    def act(self, begin: Begin, dag_id: str, run_id: str) -> bool:
        """Take the actions that are due, in the script's order. True if any was taken."""
        before = self._uses.total()
        for action in self._actions:
            if action.after <= self._clock.elapsed and (action.repeats or not self._uses[action]):
                with begin() as tx:
                    self._uses[action] += action.take(tx, dag_id, run_id)
        return self._uses.total() > before
