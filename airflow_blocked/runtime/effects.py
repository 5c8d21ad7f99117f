"""``@effect``."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, TypeVar, cast

from airflow_blocked.core.fingerprint import as_uuid
from airflow_blocked.runtime import calling, calls, observer
from airflow_blocked.runtime.activity import IN_EFFECT
from airflow_blocked.runtime.change import Change, is_result
from airflow_blocked.runtime.effect_spec import KEY_ARGUMENT, PLAIN_FUNCTION, EffectSpec

Result = TypeVar("Result")


def effect(
    key: str | Callable[..., object],
    *,
    idempotent: bool = False,
    reconcile: Callable[..., object] | None = None,
    undo: Callable[..., object] | None = None,
    scope: Literal["plan", "dag"] = "plan",
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """
    Make one outside change once, however often the task runs. Outside Airflow it is a plain call.

    ``key``, ``reconcile`` and ``undo`` are given the arguments that they name.

    :param key: A format string over the arguments, or a function of them. With the function's name, it
        says which change this is.
    :param idempotent: The outside system drops a repeat that has the same ``idempotency_key``, an
        argument that the function must take. A change in doubt is then sent again, for 24 hours.
    :param reconcile: Asks the outside system about a change in doubt. It returns the result, or ``None``
        or something empty if the change is not there.
    :param undo: Takes the change back, for ``Plan(compensate=True)``. One further argument, of any
        name, gets the result.
    :param scope: ``"plan"`` makes it once in all generations of a run; ``"dag"`` once in all runs.
    """

    def decorate(
        function: Callable[..., Result] | None = None, *args: Any, **kwargs: Any
    ) -> Callable[..., Result]:
        if not callable(function) or args or kwargs:
            raise TypeError('@effect needs a key, as in @effect(key="{order_id}").')
        spec = EffectSpec(function, key, idempotent, reconcile, undo, scope)

        def plainly(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if spec.takes_key and KEY_ARGUMENT not in kwargs:
                kwargs[KEY_ARGUMENT] = as_uuid(spec.key_of(spec.bind(*args, **kwargs)))
            return function(*args, **kwargs)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if (launch := calls.launch_for(spec.title)) is None:
                return plainly(args, kwargs)
            change = Change(launch, spec, args, kwargs)
            if not change.begin():
                return change.replay()
            try:
                with launch.activity.running(IN_EFFECT):
                    result = calling.finished(change.reconcile())
                    if not is_result(result):
                        with observer.around_call(function):
                            result = function(*args, **kwargs, **change.key_argument)
            except BaseException as error:
                change.failed(error)
                raise
            return change.confirm(result)

        @wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            if (launch := calls.launch_for(spec.title)) is None:
                return await plainly(args, kwargs)
            async with launch.activity.in_flight():
                change = Change(launch, spec, args, kwargs)
                if not await launch.activity.in_thread(change.begin):
                    return change.replay()
                try:
                    with launch.activity.running(IN_EFFECT):
                        result = change.reconcile()
                        if not is_result(result := await result if inspect.isawaitable(result) else result):
                            with observer.around_call(function):
                                made = cast("Any", function)(*args, **kwargs, **change.key_argument)
                                result = await made
                except BaseException as error:
                    await launch.activity.in_thread(change.failed, error)
                    raise
                return await launch.activity.in_thread(change.confirm, result)

        wrapper = call_async if calls.is_async(function) else call
        setattr(wrapper, PLAIN_FUNCTION, function)
        return wrapper  # type: ignore[return-value]

    return decorate
