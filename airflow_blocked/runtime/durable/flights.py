"""The async calls that have begun, and must not be cut off."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from airflow_blocked.core.replay.calls import Call

#: The seconds that they get to finish when the body is stopping.
GRACE = 60
#: The seconds that an error gets to stop the body, before the calls that were held back begin.
_HEAD_START = 0.05


class Level(NamedTuple):
    loop: asyncio.AbstractEventLoop
    #: The step that the calls are within.
    step: Call | None


class Flights:
    def __init__(self) -> None:
        #: The level of each, and whether it is an effect.
        self._calls: dict[asyncio.Future[None], tuple[Level, bool]] = {}
        self._held_back: Counter[Level] = Counter()
        # Not asyncio's own: Airflow's async requests need a free thread there, while we wait for their lock.
        self.threads = ThreadPoolExecutor(32, thread_name_prefix="blocked")

    async def begin(self, level: Level, *, is_effect: bool) -> asyncio.Future[None]:
        while self._held_back[level]:
            await asyncio.sleep(0.01)
        self._calls[flight := level.loop.create_future()] = level, is_effect
        return flight

    def end(self, flight: asyncio.Future[None]) -> None:
        if self._calls.pop(flight, None):
            with suppress(RuntimeError):  # Its loop has been closed.
                flight.set_result(None)

    def drain(self, level: Level, *, steps_too: bool, whole_loop: bool = False) -> Awaitable[None] | None:
        """What lets the calls at a level finish, while no other begins there."""
        calls = [
            flight
            for flight, (each, is_effect) in list(self._calls.items())
            if (each.loop is level.loop if whole_loop else each == level) and (is_effect or steps_too)
        ]

        async def wait() -> None:
            try:
                await asyncio.wait(calls, timeout=GRACE)
            finally:
                level.loop.call_later(_HEAD_START, self._held_back.subtract, [level])

        if calls:
            self._held_back[level] += 1
        return wait() if calls else None
