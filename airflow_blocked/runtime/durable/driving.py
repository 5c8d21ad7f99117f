"""
Running a call's logic from sync and from async code.

That logic is written once, as a generator of what it must wait for, and returns a result or an error.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Generator
from concurrent import futures
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, TypeVar

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.replay.sites import Site
from airflow_blocked.runtime.durable import strands
from airflow_blocked.runtime.durable.flights import GRACE, Level
from airflow_blocked.runtime.durable.strands import Here

T = TypeVar("T")


class Pause(NamedTuple):
    """Answered with False where nothing else could run meanwhile: in a sync call on an event loop."""

    seconds: float
    wake: futures.Future[None] | None = None


class Blocking(NamedTuple):
    """Work that waits for the ledger. If it ``commits``, the call must then be seen through."""

    work: Callable[[], Any]
    commits: bool = False


class Invoke(NamedTuple):
    """The author's code. Answered with an ``Ending``."""

    work: Callable[[], Any]
    at: Here
    site: Site


class Drain(NamedTuple):
    """The call has failed. Its error may close the client that the async calls beside it are using."""

    steps_too: bool


class NotStarted(asyncio.CancelledError):
    """The call was cancelled before the author's code began."""


Ending = tuple[Any, BaseException | None]
Need = Pause | Blocking | Invoke | Drain
Logic = Generator[Need, Any, T]


def reraise(error: BaseException) -> NoReturn:
    """As if it had never been caught. A plain ``raise`` within an ``except`` block replaces its context."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context or error.__context__


def drive(logic: Logic[Ending]) -> Any:
    resume: Callable[[Any], Any] = logic.send
    reply = None
    while True:
        try:
            need = resume(reply)
        except StopIteration as end:
            result, error = end.value
            break
        try:
            resume, reply = logic.send, _meet(need)
        except BaseException as raised:
            resume, reply = logic.throw, raised
    return result if error is None else reraise(error)


def _meet(need: Need) -> Any:
    if isinstance(need, Invoke):
        token = strands.here.set(need.at)
        try:
            return need.work(), None
        except BaseException as error:
            return None, error
        finally:
            strands.here.reset(token)
    if isinstance(need, Blocking):
        return need.work()
    if isinstance(need, Drain) or asyncio._get_running_loop():
        return False
    futures.wait([need.wake or futures.Future()], need.seconds)
    return True


class AsyncDriver:
    def __init__(self, at: Here) -> None:
        self._run, self._step = at.run, at.scope.call
        self._failures = at.run.failures
        self._flight: asyncio.Future[None] | None = None
        #: A cancellation that had to wait, so that the ledger knows what became of the call.
        self._cancelled: asyncio.CancelledError | None = None

    async def drive(self, logic: Logic[Ending]) -> Any:
        resume: Callable[[Any], Any] = logic.send
        reply = None
        try:
            while True:
                try:
                    need = resume(reply)
                except StopIteration as end:
                    result, error = end.value
                    break
                try:
                    resume, reply = logic.send, await self._meet(need)
                except GeneratorExit:
                    raise
                except BaseException as raised:
                    resume, reply = logic.throw, raised
            if isinstance(error, Waiting):
                await self._meet(Drain(steps_too=True))
        finally:
            if self._flight:
                self._run.flights.end(self._flight)
        error = self._cancelled or error
        return result if error is None else reraise(error)

    async def _meet(self, need: Need) -> Any:
        if isinstance(need, Pause):
            if self._cancelled:
                return False
            await asyncio.wait([asyncio.wrap_future(need.wake or futures.Future())], timeout=need.seconds)
            return True
        loop, flights = asyncio.get_running_loop(), self._run.flights
        level = Level(loop, self._step)
        if isinstance(need, Drain):
            if self._flight:
                flights.end(self._flight)
            calls = None if self._cancelled else flights.drain(level, steps_too=need.steps_too)
            if calls:
                await calls
            return None
        if self._flight is None and (isinstance(need, Invoke) or need.commits):
            self._flight = await flights.begin(level, is_effect=isinstance(need, Blocking))
        if isinstance(need, Blocking):
            with strands.untracked():
                job = loop.run_in_executor(flights.threads, need.work)
            await self._outlast(job, None)
            return job.result()
        if self._cancelled:
            return None, NotStarted()
        return await self._invoke(loop, need)

    async def _outlast(self, job: asyncio.Future[Any], seconds: float | None) -> None:
        until = seconds and job.get_loop().time() + seconds
        while not job.done() and (until is None or job.get_loop().time() < until):
            try:
                await asyncio.wait([job], timeout=until and until - job.get_loop().time())
            except asyncio.CancelledError as cancelled:
                self._cancelled = cancelled

    async def _invoke(self, loop: asyncio.AbstractEventLoop, need: Invoke) -> Ending:
        async def work() -> Ending:
            strands.here.set(replace(need.at, loop=loop, started_at=need.site))
            try:
                result = need.work()
                return await result if inspect.isawaitable(result) else result, None
            except GeneratorExit:
                raise
            except BaseException as error:
                return None, error

        # In a task of its own, so that a cancellation from outside can be told from one within it.
        task = asyncio.Task(work(), loop=loop)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as cancelled:
            self._cancelled = cancelled
            # A sibling's error must not cut it off. The author's own timeout may.
            if self._run.is_stopping or self._run.failures > self._failures:
                await self._outlast(task, GRACE)
            task.cancel()
            await self._outlast(task, None)
        return (None, NotStarted()) if task.cancelled() else task.result()
