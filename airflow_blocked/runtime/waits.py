"""Blocking in the middle of a function, for an answer."""

from __future__ import annotations

from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.errors import Blocked, WaitTimeout
from airflow_blocked.core.protocol import Answer, AwaitSignal
from airflow_blocked.core.states import Reason
from airflow_blocked.core.values import Duration
from airflow_blocked.runtime import launch


def wait_for(name: str, timeout: Duration | None = None) -> Any:
    """
    Block until ``airflow blocked signal`` sends ``name`` to this run, and return its payload.

    The task then runs again from the top, and this call returns. A signal that came earlier counts.

    :raises WaitTimeout: if ``timeout`` passes first.
    """
    return await_signal(name, timeout, Reason.MISSING_INPUT)


def await_signal(name: str, timeout: Duration | None, reason: Reason) -> Any:
    from airflow_blocked.triggers.signal import SignalTrigger

    command = AwaitSignal(
        name=values.name("name", name), timeout=values.optional_duration("timeout", timeout)
    )
    answer = launch.require("wait_for").client.ask(command)
    assert isinstance(answer, Answer)
    if answer.status == "waiting":
        raise Blocked(reason, f"Waiting for the signal {name!r}.", until=SignalTrigger(name))
    if answer.status == "timed_out":
        raise WaitTimeout(f"The signal {name!r} did not come within timeout={timeout!r}.")
    return answer.payload
