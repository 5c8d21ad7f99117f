"""What the guard needs from Airflow's task runner, beyond its public API."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseOperator, BaseXCom, RetryDecision
from airflow.sdk.exceptions import TaskAwaitingInput, TaskDeferred
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.callback_runner import create_executable_runner
from airflow.sdk.execution_time.comms import CommsDecoder
from airflow.sdk.execution_time.context import NEVER_EXPIRE, context_get_outlet_events
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence
from airflow.sdk.execution_time.xcom import XCom

from airflow_blocked.provider.marks import CHECKPOINT_KEY

#: Those of Airflow's signals that are no ``Exception``, and give the worker up in good order.
PARKING_SIGNALS = (TaskDeferred, TaskAwaitingInput)

_PULLED_AT_ONCE = 32
_CONTINUATION_KEY = "blocked_continuation"

#: The method that Airflow resumes a task with, and its arguments.
Continuation = tuple[str, dict[str, Any]]


def is_running(operator: BaseOperator, context: Mapping[str, Any]) -> bool:
    """Whether Airflow runs this operator as its task. In a unit test, or inside another task, it does not."""
    ti = context.get("ti") if isinstance(context, Mapping) else None
    return isinstance(ti, task_runner.RuntimeTaskInstance) and ti.task is operator and ti.state == "running"


def in_airflow() -> bool:
    """Whether Airflow is running this code, as a task, a callback or a Dag file."""
    return getattr(task_runner, "SUPERVISOR_COMMS", None) is not None


def is_in_process() -> bool:
    """Under `dags test`, where only one thread at a time may ask anything of Airflow."""
    return not isinstance(getattr(task_runner, "SUPERVISOR_COMMS", None), CommsDecoder)


def holds_up_a_request() -> bool:
    """Whether this is the event loop, and another coroutine is in the middle of a request to Airflow."""
    comms = getattr(task_runner, "SUPERVISOR_COMMS", None)
    return isinstance(comms, CommsDecoder) and comms._is_on_loop_thread and comms._async_lock.locked()


class _CommsLock:
    def __init__(self, comms: CommsDecoder[Any, Any]) -> None:
        self._lock, self._async_lock = comms._thread_lock, comms._async_lock
        self.release = self._lock.release

    def acquire(self, blocking: bool = True) -> bool:
        return self._lock.acquire(blocking or not self._async_lock.locked())


def share_comms_with_threads() -> None:
    """
    Let a request from the event loop wait for one that a thread of ours is making.

    Airflow takes any busy lock there for a deadlock. It is one only if a coroutine holds the lock.
    """
    comms = getattr(task_runner, "SUPERVISOR_COMMS", None)
    if isinstance(comms, CommsDecoder) and not isinstance(comms._thread_lock, _CommsLock):
        comms._thread_lock = _CommsLock(comms)  # type: ignore[assignment]


def have_exit_noticed() -> None:
    """
    See to it that the supervisor reports this process's end at once.

    It looks for the end when a socket closes. If the last one closes a moment early, it looks again only
    after a heartbeat's time, and a task that has been queued again by then is failed falsely. So a shell
    holds our stdout until just after we are gone.
    """
    if not is_in_process():
        with suppress(OSError):
            until_we_exit, _kept_open = os.pipe()
            actions = [(os.POSIX_SPAWN_DUP2, until_we_exit, 0)]
            os.posix_spawn(
                "/bin/sh", ["sh", "-c", "read _; sleep 0.05"], {"PATH": os.defpath}, file_actions=actions
            )


def in_dag_processor(ti: Any) -> bool:
    """The scheduler has its callbacks run there, with a task instance that has no state."""
    return getattr(ti, "state", None) is None


def take_pre_execute_hook(operator: BaseOperator) -> Callable[..., Any] | None:
    hook, operator._pre_execute_hook = operator._pre_execute_hook, None
    return hook


def run_hook(hook: Callable[..., Any], context: Any) -> None:
    """As Airflow does, so that a hook may yield asset metadata."""
    create_executable_runner(hook, context_get_outlet_events(context), logger=context["task"].log).run(
        context
    )


def resumed_with(ti: Any) -> tuple[str | None, Mapping[str, Any]]:
    """The method that Airflow resumes the task with, and its arguments, still serialized."""
    start = ti._ti_context_from_server
    return start.next_method, start.next_kwargs if isinstance(start.next_kwargs, dict) else {}


def save_continuation(context: Any) -> None:
    """In Airflow's store, not the ledger: an operator's event may hold anything."""
    context["task_state_store"].set(
        _CONTINUATION_KEY, list(resumed_with(context["ti"])), retention=NEVER_EXPIRE
    )


def load_continuation(context: Any) -> Continuation:
    from airflow.sdk.serde import deserialize

    saved = context["task_state_store"].get(_CONTINUATION_KEY)
    if saved is None:
        raise LookupError(f"{_CONTINUATION_KEY!r} has been deleted from the task's state store.")
    arguments: Any = deserialize(saved[1])
    return saved[0], arguments


def forget_continuation(context: Any) -> None:
    context["task_state_store"].delete(_CONTINUATION_KEY)


def reschedules(decision: RetryDecision, context: Any) -> bool:
    """Whether Airflow, from 3.4, would answer a policy's decision with a reschedule, and spend no retry."""
    runner: Any = task_runner
    asks = decision.action.name == "RESCHEDULE"
    return asks and runner._reschedule_limit_reached(context["ti"], decision, context) is None


def has_plain_xcom() -> bool:
    return XCom is BaseXCom and not is_in_process()


def push_checkpoint(ti: Any, checkpoint: dict[str, Any]) -> None:
    # Not `ti.xcom_push`, which would mark it as the Dag's result.
    where = {"dag_id": ti.dag_id, "task_id": ti.task_id, "run_id": ti.run_id, "map_index": ti.map_index}
    XCom.set(CHECKPOINT_KEY, checkpoint, **where)


def pulled(value: Any, summarize: Callable[[Any], str]) -> Any:
    """With the results of mapped tasks fetched and summarized a few at a time: all may not fit in memory."""
    if isinstance(value, LazyXComSequence):
        return [
            summarize(list(value[start : start + _PULLED_AT_ONCE]))
            for start in range(0, len(value), _PULLED_AT_ONCE)
        ]
    if type(value) in (list, tuple):
        return [pulled(item, summarize) for item in value]
    if type(value) is dict:
        return {key: pulled(item, summarize) for key, item in value.items()}
    return value
