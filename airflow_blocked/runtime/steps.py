"""``@step``."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.runtime import calls, launches, observer, results
from airflow_blocked.runtime.activity import IN_EFFECT, IN_PREDICATE, within
from airflow_blocked.runtime.launch import Launch

log = logging.getLogger("airflow_blocked")

Function = TypeVar("Function", bound=Callable[..., Any])
_UNKNOWN = object()


class _Step:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # One that is made in a body closes over variables that the body goes on changing.
        self._made_with = None if launches.active() else calls.made_with(function)
        self.title = f"Step {function.__name__}"
        self.result_title = f"The result of step {function.__name__}"

    @cached_property
    def _bind(self) -> Callable[..., dict[str, Any]]:
        return calls.binder(self.function)

    @cached_property
    def _identity(self) -> str:
        try:
            source = inspect.getsource(self.function)
        except OSError:
            source = fingerprint([self.function.__code__.co_code, self.function.__code__.co_consts])
        return fingerprint([self.function.__qualname__, source, self._made_with])

    def key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        arguments = self._bind(*args, **kwargs)
        parts = [self._identity, within.get(), *calls.input_of(arguments).values()]
        if self._made_with is None:
            parts.append(calls.made_with(self.function))
        if "self" in arguments:
            parts.append(calls.names_of(arguments))
        return fingerprint(parts)

    def launch(self) -> Launch | None:
        # Within an effect, the receipt is the memory. A readiness predicate must look anew each time.
        return None if within.get() in (IN_EFFECT, IN_PREDICATE) else calls.launch_for(self.title)

    def recall(self, launch: Launch, key: str) -> Any:
        stored = launch.client.memory().recall(within.get(), key)
        try:
            return (
                _UNKNOWN
                if stored is None
                else results.unpack(bytes(stored), self.result_title, self.function)
            )
        except Unstorable as error:
            log.warning("%s It runs again.", error)
            launch.client.memory().forget_last(within.get())
            return _UNKNOWN

    def remember(self, launch: Launch, key: str, turn: int, result: Any) -> bool:
        """True if the ledger must be told before the body goes on."""
        memory = launch.client.memory()
        memory.remember(within.get(), key, turn, results.pack(launch.ti.dag_id, result, self.result_title))
        if not memory.is_urgent:
            launch.client.flush_soon()
        return memory.is_urgent


def step(function: Function) -> Function:
    """
    Remember what a repeatable call returns, so that a task that runs again does not make it again.

    A step is known by its function's name and source, its arguments, and its place among equal calls.
    Outside Airflow it is a plain call.
    """
    calls.check_decorable("@step", function)
    this = _Step(function)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (launch := this.launch()) is None:
            return function(*args, **kwargs)
        key = this.key(args, kwargs)
        if (result := this.recall(launch, key)) is _UNKNOWN:
            turn = launch.client.memory().next_turn()
            if calls.limits_are_stale(launch):
                calls.sync(launch)
            calls.check_limits(launch)
            with launch.activity.running(key), observer.around_call(function):
                result = function(*args, **kwargs)
            if this.remember(launch, key, turn, result):
                calls.sync(launch)
        return result

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if (launch := this.launch()) is None:
            return await function(*args, **kwargs)
        key = this.key(args, kwargs)
        if launch.client.must_load:
            await launch.activity.in_thread(launch.client.memory)
        if (result := this.recall(launch, key)) is _UNKNOWN:
            turn = launch.client.memory().next_turn()
            async with launch.activity.in_flight():
                if calls.limits_are_stale(launch):
                    await launch.activity.in_thread(calls.sync, launch)
                calls.check_limits(launch)
                with launch.activity.running(key), observer.around_call(function):
                    result = await function(*args, **kwargs)
                if this.remember(launch, key, turn, result):
                    await launch.activity.in_thread(calls.sync, launch)
        return result

    return cast("Function", call_async if calls.is_async(function) else call)
