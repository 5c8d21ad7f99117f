"""The steps and effects that are under way in one launch."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: The step that the running code is within; "" in the body; ``IN_EFFECT`` within an effect.
within: ContextVar[str] = ContextVar("blocked_within", default="")
IN_EFFECT = "effect"
#: How many seconds async calls get to finish after the body has stopped.
_DRAIN_TIMEOUT = 120


class Activity:
    def __init__(self) -> None:
        self._errors: deque[BaseException] = deque(maxlen=100)
        self._async_calls: set[asyncio.Future[None]] = set()
        self._draining = False

    @contextmanager
    def running(self, key: str) -> Iterator[None]:
        token = within.set(key)
        try:
            yield
        except BaseException as error:
            self._errors.append(error)
            raise
        finally:
            within.reset(token)

    def raised(self, error: BaseException) -> bool:
        """Whether ``error`` came out of a step or an effect, and not from the body's own code."""
        if members := getattr(error, "exceptions", None):
            return isinstance(members, tuple) and all(map(self.raised, members))
        return any(
            each is known for each in (error, error.__cause__, error.__context__) for known in self._errors
        )

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        if self._draining and not within.get():
            raise asyncio.CancelledError
        self._async_calls.add(done := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self._async_calls.discard(done)
            if not done.get_loop().is_closed():
                done.set_result(None)

    async def drain(self) -> None:
        """When one call of an ``asyncio.gather`` raises, let the others finish, or they are in doubt."""
        self._draining = True
        try:
            if calls := {call for call in self._async_calls if call.get_loop() is asyncio.get_running_loop()}:
                await asyncio.wait(calls, timeout=_DRAIN_TIMEOUT)
        finally:
            self._draining = False
