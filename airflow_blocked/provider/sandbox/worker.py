"""Airflow's own task runner, in this process."""

from __future__ import annotations

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn
from unittest.mock import patch

import structlog
from airflow.sdk import DAG, TaskInstanceState
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.timeout import TimeoutPosix

from airflow_blocked.core.address import Address
from airflow_blocked.provider.sandbox.api import Api

# The timeline says what this log would, and a traceback takes longer to draw than a launch to run.
_QUIET = structlog.wrap_logger(
    structlog.ReturnLogger(),
    processors=[],
    wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL),
)


class Killed(BaseException):
    """Unwinds a launch whose process is taken to have died. Nothing that it says meanwhile is heard."""


class Line:
    """One launch's line to its supervisor."""

    def __init__(self, api: Api, address: Address, on_request: Callable[[], None]) -> None:
        self.address = address
        self.is_dead = False
        #: An error of the simulation itself, which neither the task's code nor Airflow's may swallow.
        self.fault: BaseException | None = None
        self._api = api
        self._on_request = on_request
        self._lock = threading.RLock()

    def kill(self) -> NoReturn:
        self.is_dead = True
        raise Killed

    def send(self, msg: Any) -> Any:
        with self._lock:
            if self.is_dead:
                raise Killed
            self._on_request()
            try:
                return self._api.answer(self.address, msg)
            except AirflowRuntimeError:
                raise
            except Exception as error:
                self.fault = error
                self.kill()

    async def asend(self, msg: Any) -> Any:
        return self.send(msg)


@contextmanager
def connected(line: Line) -> Iterator[None]:
    with patch.object(task_runner, "SUPERVISOR_COMMS", line, create=True):
        yield
    if line.fault:
        raise line.fault


def launch(api: Api, dag: DAG, line: Line) -> BaseException | None:
    """Run a task that is still scheduled until it gives its worker back. Returns its error."""
    if (started := api.start(line.address)) is None:
        return None
    fields, from_server = started
    ti = task_runner.RuntimeTaskInstance.model_construct(
        **fields,
        task=dag.get_task(fields["task_id"]),
        _ti_context_from_server=from_server,
        state=TaskInstanceState.RUNNING,
    )
    on_term, error = signal.getsignal(signal.SIGTERM), None
    try:
        with patch.dict(os.environ), connected(line), suppress(Killed):
            context = ti.get_template_context()
            state, _, error = task_runner.run(ti, context, _QUIET)
            context["exception"] = error
            task_runner.finalize(ti, state, context, _QUIET, error)
    finally:
        signal.signal(signal.SIGTERM, on_term)
    if error is not None and _is_the_testers(error):
        raise error
    return error


def _is_the_testers(error: BaseException) -> bool:
    """Airflow's runner takes even Ctrl-C and ``pytest.fail`` for a task's failure."""
    return isinstance(error, KeyboardInterrupt) or type(error).__name__ in ("Failed", "Skipped")


def spend_timeout(seconds: float, advance: Callable[[float], None]) -> None:
    """Let time pass, and count it against the running task's ``execution_timeout``."""
    is_airflows = isinstance(getattr(signal.getsignal(signal.SIGALRM), "__self__", None), TimeoutPosix)
    left = signal.setitimer(signal.ITIMER_REAL, 0)[0] if is_airflows else 0
    advance(min(seconds, left or seconds))
    if left > seconds:
        signal.setitimer(signal.ITIMER_REAL, left - seconds)
    elif left:
        signal.raise_signal(signal.SIGALRM)
