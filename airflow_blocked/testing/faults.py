"""The outages and crashes of a script."""

from __future__ import annotations

from collections.abc import Callable
from email.message import Message
from http.client import responses
from typing import Literal
from urllib.error import HTTPError

from airflow_blocked.core import values
from airflow_blocked.core.dependency import Dependency
from airflow_blocked.core.values import Duration

#: A dependency, a step, an effect or an undo, or the name of one; or a task's id, such as ``"load[2]"``.
Target = str | Dependency | Callable[..., object]


def _name_of(target: Target) -> str:
    if isinstance(target, Dependency):
        return target.name
    return values.name("target", target if isinstance(target, str) else getattr(target, "__name__", ""))


class Outage:
    """
    Calls of ``target`` raise an error, and do not run. For a dependency, so do the bodies that need it.

    :param lasts: How long. The default is for good.
    :param after: When it begins, from the start of the simulation.
    :param call: Begin at this call of the target instead, from 1. Calls before ``after`` do not count.
    :param times: End it after this many calls instead, if that is sooner.
    :param error: An HTTP status, or any exception. The default is a refused connection.
    :param retry_after: The ``Retry-After`` header that comes with the status.
    """

    def __init__(
        self,
        target: Target,
        lasts: Duration | None = None,
        *,
        after: Duration = 0,
        call: int | None = None,
        times: int | None = None,
        error: int | BaseException | None = None,
        retry_after: Duration | None = None,
    ) -> None:
        self.name = _name_of(target)
        self.after = values.duration("after", after, allow_zero=True)
        self.lasts = None if lasts is None else values.duration("lasts", lasts)
        self.call = None if call is None else values.count("call", call, least=1)
        self.times = None if times is None else values.count("times", times, least=1)
        self.retry_after = values.optional_duration("retry_after", retry_after)
        if error is not None and not isinstance(error, BaseException):
            values.count("error", error, least=400, most=599)
        if self.retry_after and not isinstance(error, int):
            raise ValueError("retry_after is a header, so it needs an HTTP status too, such as error=429.")
        self._error = error

    def __repr__(self) -> str:
        return f"Outage({self.name!r})"

    def error(self) -> BaseException:
        if self._error is None:
            return ConnectionRefusedError(f"{self.name} is down")
        if isinstance(self._error, BaseException):
            return self._error.with_traceback(None)
        headers = Message()
        if self.retry_after:
            headers["Retry-After"] = f"{self.retry_after.total_seconds():.0f}"
        return HTTPError(self.name, self._error, responses.get(self._error, ""), headers, None)


class Crash:
    """
    The worker is killed at a call of ``target``.

    :param when: ``"after"`` the call has returned and before anything has recorded that, or ``"before"`` it.
    :param call: Which of its calls, from 1. For ``"after"``, only those that return count.
    """

    def __init__(self, target: Target, *, when: Literal["before", "after"] = "after", call: int = 1) -> None:
        self.name = _name_of(target)
        self.when = values.choice("when", when, "before", "after")
        self.call = values.count("call", call, least=1)

    def __repr__(self) -> str:
        return f"Crash({self.name!r}, when={self.when!r}, call={self.call})"
