"""Running an author's code along its record. A task that uses none of this pays for no import."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.states import Reason

if TYPE_CHECKING:
    from airflow_blocked.runtime.launch import Launch

T = TypeVar("T")

#: Begins the id of a scope that is not the body's.
METHOD = "@"
#: The id of the scope of the body, and of its hooks.
BODY, HOOKS = "", f"{METHOD}pre_execute"
_MAX_RERUNS = 50


def root_of(method: str) -> str:
    """The method that a deferral resumes an operator with does not go through its body again."""
    return BODY if method == "execute" else METHOD + method


def follow(launch: Launch, work: Callable[[], T], root: str, start_over: Callable[[], bool]) -> T:
    """
    Run ``work``, and run it again for as long as the rules put something back that it had seen.

    :param start_over: Makes the task as it was at first, or says that this process cannot.
    """
    for _ in range(_MAX_RERUNS):
        launch.root, error = root, None
        try:
            # Threads must be followed from their start, which may be before the first step.
            if root != HOOKS and (launch.client.has_journal or f"{__package__}.run" in sys.modules):
                from airflow_blocked.runtime.durable import cleanup, run

                if wait := cleanup.dead_end(run.of(launch)):
                    raise wait
            result = work()
        except BaseException as raised:
            if launch.durable is None:
                raise
            error = raised
        finally:
            if launch.durable is None:
                launch.root = None
        if launch.durable is None:
            return result

        from airflow_blocked.runtime.durable import ending

        try:
            if not ending.must_run_again(launch.durable, error):
                return result
        finally:
            launch.root = launch.durable = None
        if not start_over():
            break
    raise Waiting(Reason.MISSING_INPUT, "The task runs again from its top.", by_design=True, retry_after=0)
