"""The steps and effects that are under way in one launch."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from airflow_blocked.core.errors import Blocked

T = TypeVar("T")

#: The step that the running code is within; "" in the body; or one of these.
within: ContextVar[str] = ContextVar("blocked_within", default="")
IN_EFFECT, IN_PREDICATE = "effect", "predicate"
#: The seconds that async calls get to finish when one has raised, and that its error gets to reach the top.
_DRAIN_TIMEOUT = 60
_PROPAGATION = 0.05


class Activity:
    def __init__(self) -> None:
        self._errors: deque[tuple[BaseException, str]] = deque(maxlen=100)
        self._async_calls: set[asyncio.Future[None]] = set()
        self._draining = 0
        self._paused_until = 0.0
        # Not asyncio's own: Airflow's async requests need a free thread there, while we wait for their lock.
        self._threads = ThreadPoolExecutor(32, thread_name_prefix="blocked")

    @contextmanager
    def running(self, key: str) -> Iterator[None]:
        token = within.set(key)
        try:
            yield
        except BaseException as error:
            self._errors.append((error, key))
            raise
        finally:
            within.reset(token)

    def source_of(self, error: BaseException) -> str:
        """The innermost step or effect that ``error`` came out of, or "" for the body's own code."""
        if isinstance(members := getattr(error, "exceptions", None), tuple):
            return min(map(self.source_of, members), default="")
        chain = (error, error.__cause__, error.__context__)
        return next((key for known, key in self._errors if any(known is each for each in chain)), "")

    async def in_thread(self, work: Callable[..., T], *args: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    @asynccontextmanager
    async def in_flight(self) -> AsyncIterator[None]:
        """
        One async call. If it raises, its siblings may be cancelled, which would leave them in doubt.

        So its error waits until those under way have finished, and no other begins meanwhile.
        """
        if within.get():
            yield
            return
        while self._draining or time.monotonic() < self._paused_until:
            await asyncio.sleep(_PROPAGATION)
        loop = asyncio.get_running_loop()
        self._async_calls.add(done := loop.create_future())
        try:
            try:
                yield
            finally:
                self._async_calls.discard(done)
                done.set_result(None)
        except (Exception, Blocked):
            self._draining += 1
            try:
                if siblings := [call for call in list(self._async_calls) if call.get_loop() is loop]:
                    await asyncio.wait(siblings, timeout=_DRAIN_TIMEOUT)
            finally:
                self._draining -= 1
                self._paused_until = time.monotonic() + _PROPAGATION
            raise
