"""The virtual clock."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from unittest.mock import patch

import time_machine

from airflow_blocked.runtime import client, launch, letters
from airflow_blocked.runtime.durable import effect_call

#: A shorter sleep is most likely a library that waits for a real process or thread.
_LEAST_VIRTUAL_SLEEP = 1


class Clock:
    """``datetime.now`` and ``time.time`` read it, in Airflow and in the author's code too."""

    def __init__(self, start: datetime) -> None:
        self.start = start
        self._travel = time_machine.travel(start.timestamp(), tick=False)

    def __enter__(self) -> Clock:
        self._traveller = self._travel.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._travel.stop()

    @property
    def now(self) -> datetime:
        return datetime.now(timezone.utc)

    @property
    def elapsed(self) -> timedelta:
        return self.now - self.start

    def advance(self, length: timedelta) -> None:
        self._traveller.shift(length)

    @contextmanager
    def sleeping_by(self, sleep: Callable[[float], None]) -> Iterator[None]:
        """Have the guard's sleeps, and the author's, call ``sleep`` and take no real time."""
        real_sleep, real_monotonic, thread = time.sleep, time.monotonic, threading.current_thread()
        # A module that is first imported meanwhile may keep these two, so they turn real afterwards.
        is_on = True

        def authors_sleep(seconds: float) -> None:
            is_virtual = is_on and seconds >= _LEAST_VIRTUAL_SLEEP and threading.current_thread() is thread
            (sleep if is_virtual else real_sleep)(seconds)

        def authors_monotonic() -> float:
            return real_monotonic() + (self.elapsed.total_seconds() if is_on else 0)

        # Event loops need a monotonic clock that runs. The guard's stands still, so that results repeat.
        guards_time = SimpleNamespace(sleep=sleep, monotonic=time.time)
        with ExitStack() as patches:
            for module in (client, effect_call, launch, letters):
                patches.enter_context(patch.object(module, "time", guards_time))
            patches.enter_context(patch.multiple(time, sleep=authors_sleep, monotonic=authors_monotonic))
            try:
                yield
            finally:
                is_on = False
