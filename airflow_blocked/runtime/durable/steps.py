"""``@step``."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, TypeVar, overload

from airflow_blocked.core.replay.inputs import STEP_MARK
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.values import Duration
from airflow_blocked.runtime.durable.driving import AsyncDriver, drive
from airflow_blocked.runtime.durable.run import here_for
from airflow_blocked.runtime.durable.step_call import StepCall
from airflow_blocked.runtime.durable.step_spec import StepSpec
from airflow_blocked.runtime.durable.strands import Here

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def step(function: Function, /) -> Function: ...
@overload
def step(
    *,
    key: str | Callable[..., object] | None = None,
    ignore: str | Iterable[str] | None = None,
    ttl: Duration | None = None,
    retry: Retry | None = None,
) -> Callable[[Function], Function]: ...
def step(
    function: Any = None,
    /,
    *,
    key: str | Callable[..., object] | None = None,
    ignore: str | Iterable[str] | None = None,
    ttl: Duration | None = None,
    retry: Retry | None = None,
) -> Any:
    """
    Remember how a repeatable call ends, so that a task that runs again does not make it again.

    A call is known by all that it is given, and by its place among equal calls. Outside Airflow it is a
    plain call. It works bare, as ``@step``, or with options.

    :param key: A format string over the arguments, or a function of them. It alone then tells calls apart.
    :param ignore: The arguments, closure variables and attributes (``"self.cache"``) that do not count.
    :param ttl: How long a result is good. A run that starts later refreshes it.
    :param retry: Attempts of its own for transient errors, which only the plan's ``retry_budget`` pays for.
        When they are spent, its error fails the task unless it is caught.
    """
    if function is None:
        return partial(step, key=key, ignore=ignore, ttl=ttl, retry=retry)
    spec = StepSpec(function, key, ignore, ttl, retry)

    def where() -> Here | None:
        at = here_for(spec.title, in_predicate=True)
        return None if at is None or at.inside else at

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (at := where()) is None:
            return function(*args, **kwargs)
        return drive(StepCall(at, spec, args, kwargs).logic())

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if (at := where()) is None:
            return await function(*args, **kwargs)
        return await AsyncDriver(at).drive(StepCall(at, spec, args, kwargs).logic())

    wrapper = call_async if spec.is_async else call
    setattr(wrapper, STEP_MARK, spec)
    return wrapper
