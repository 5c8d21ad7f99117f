"""Waiting in the middle of a function, for a time or a condition, with no worker."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from msgspec import Raw

from airflow_blocked.core import values
from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.errors import Waiting, WaitTimeout
from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.replay import inputs, sites
from airflow_blocked.core.replay.calls import WAIT_UNTIL
from airflow_blocked.core.replay.code import code_digest
from airflow_blocked.core.replay.journal import Outcome
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import moment, span
from airflow_blocked.core.values import Duration
from airflow_blocked.provider.stand_ins import stand_in
from airflow_blocked.runtime import calling, launches
from airflow_blocked.runtime.durable import results
from airflow_blocked.runtime.durable.driving import AsyncDriver, Ending, Invoke, Logic, drive
from airflow_blocked.runtime.durable.run import here_for
from airflow_blocked.runtime.durable.strands import Here

T = TypeVar("T")

#: A stored time has been rounded.
_ROUNDING = 0.001


def here_to_wait(feature: str) -> Here:
    if not launches.require(feature).node.may_run_again:
        raise RuntimeError(
            f"{feature} runs the task again from its top. Say that it may, with @task.blockable."
        )
    at = here_for(feature)
    assert at is not None
    if at.inside:
        raise RuntimeError(f"{feature} goes before an effect, not inside it.")
    return at


def _at(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def sleep(duration: Duration) -> None:
    """
    Wait with no worker. The task is ``deferred`` meanwhile, and nobody is told.

    It then runs again from the top, and this call returns at once, in that run and in every later one.
    """
    length = values.duration("duration", duration, allow_zero=True)
    at = here_to_wait("sleep")
    run, call = at.run, at.run.begin(at, "sleep", "sleep", "sleep")
    now, recorded = run.client.now(), call.recorded
    seconds = math.ceil(length.total_seconds())
    # Parallel items may have changed places, and none may wake early by another's record.
    more = max(seconds - recorded.number, 0) if recorded and recorded.number and call.strand.parent else 0
    due = recorded.due + more if recorded else now + length.total_seconds()
    outcome = Outcome(call.id, "sleep", "pending", "sleep", number=seconds, due=due)
    if recorded and recorded.status == "returned" and (not more or due <= now):
        call.replayed = True
        run.end(call, "returned")
    elif due <= now + _ROUNDING:
        outcome.status = "returned"
        run.end(call, "returned", outcome=outcome)
    else:
        wait = Waiting(
            Reason.MISSING_INPUT, f"Sleeping until {moment(_at(due))}.", by_design=True, until=_at(due)
        )
        raise run.hold(call, wait, None if recorded else outcome)


def wait_until(
    predicate: Callable[[], T], every: Duration | None = None, timeout: Duration | None = None
) -> T:
    """
    Block on ``missing_input`` until ``predicate()`` is true, and return what it returned.

    Only that result is remembered. Steps within the predicate are plain calls, and nothing else is
    refreshed. In async code, give an async predicate and ``await`` this call.

    :param every: The time between checks. The default grows from 10 seconds to 1 minute.
    :raises WaitTimeout: if ``timeout`` passes first.
    """
    if not callable(predicate):
        raise TypeError(
            f"wait_until takes a function, and got a {type(predicate).__name__}. Pass it without calling it."
        )
    wait = _WaitUntil(
        here_to_wait("wait_until"),
        predicate,
        values.optional_duration("every", every),
        values.optional_duration("timeout", timeout),
    )
    if inspect.iscoroutinefunction(predicate) and asyncio._get_running_loop():
        return AsyncDriver(wait.at).drive(wait.logic(predicate))  # type: ignore[return-value]
    return drive(wait.logic(lambda: calling.finished(predicate())))  # type: ignore[no-any-return]


class _WaitUntil:
    def __init__(
        self, at: Here, predicate: Callable[[], Any], every: timedelta | None, timeout: timedelta | None
    ) -> None:
        self.at, self._predicate, self._every, self._timeout = at, predicate, every, timeout
        function: Any = getattr(predicate, "func", predicate)
        self._name = getattr(function, "__name__", type(function).__name__)
        is_lambda = self._name == "<lambda>" and inspect.isfunction(function)
        self._key = digest(f"wait_until {code_digest(function.__code__) if is_lambda else self._name}")[:16]

    def _subject(self) -> str:
        """What the body has handed it. What lies outside the task is its answer, and so may change."""
        body = getattr(self.at.run.launch.task, "python_callable", None)
        outside = map(inputs.content_of, inputs.closure_of(body).values()) if body else ()
        return digest(inputs.read(self._predicate, stand_in, skip=outside).text)[:12]

    def logic(self, check: Callable[[], Any]) -> Logic[Ending]:
        run, what = self.at.run, f"The result of {self._name} for wait_until"
        call = run.begin(self.at, "step", WAIT_UNTIL + self._name, self._key)
        recorded, subject = call.recorded, self._subject()
        if recorded and recorded.status != "pending":
            # In a loop, this place may now be another item's.
            if subject in recorded.code or not (call.strand.parent or sites.loops_around(call.site)):
                call.replayed = True
                yield from run.await_turn(call)
                error = self._timed_out() if recorded.status == "raised" else None
                run.end(call, recorded.status, error)
                return None if error else results.unpack(bytes(recorded.value), what, self._predicate), error
            call.recorded = recorded = None
        now = run.client.now()
        due = (
            recorded.due
            if recorded and recorded.due
            else self._timeout and now + self._timeout.total_seconds()
        )
        outcome = Outcome(call.id, "step", "pending", call.name, due=due or 0)
        with run.running(call):
            result, error = yield Invoke(check, run.within(self.at, call, "predicate"), call.site)
        now = run.client.now()
        if error is None and result:
            try:
                outcome.value = Raw(results.pack(run.launch.ti.dag_id, result, what))
            except Unstorable as unstorable:
                run.end(call, None, unstorable)
                return None, unstorable
            outcome.status, outcome.code = "returned", subject + self._subject()
        elif due and due <= now + _ROUNDING and (error is None or isinstance(error, Exception)):
            outcome.status, outcome.code, error = "raised", subject + self._subject(), self._timed_out(error)
        elif error is None:
            return None, run.hold(
                call,
                self._wait(now, due or None),
                None if recorded and recorded.due == outcome.due else outcome,
            )
        run.end(call, None if outcome.status == "pending" else outcome.status, error, outcome)
        run.client.flush_soon()
        return result, error

    def _wait(self, now: float, due: float | None) -> Waiting:
        pause = self._every and (min(self._every, timedelta(seconds=due - now)) if due else self._every)
        text = f"{calling.name_of(self._predicate)} is not true yet."
        return Waiting(Reason.MISSING_INPUT, text, deadline=_at(due) if due else None, retry_after=pause)

    def _timed_out(self, cause: BaseException | None = None) -> WaitTimeout:
        name, limit = calling.name_of(self._predicate), span(self._timeout or timedelta(0))
        error = WaitTimeout(f"{name} was not true within timeout={limit}.")
        error.__cause__ = cause
        return error
