"""``@effect``."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Literal, TypeVar

from airflow_blocked.core.fingerprint import as_uuid
from airflow_blocked.core.replay.inputs import EFFECT_MARK
from airflow_blocked.core.values import Duration
from airflow_blocked.runtime.durable.driving import AsyncDriver, drive
from airflow_blocked.runtime.durable.effect_call import EffectCall
from airflow_blocked.runtime.durable.effect_spec import KEY_ARGUMENT, EffectSpec
from airflow_blocked.runtime.durable.run import here_for

Result = TypeVar("Result")


def effect(
    key: str | Callable[..., object],
    *,
    name: str | None = None,
    ignore: str | Iterable[str] | None = None,
    idempotent: bool | Duration = False,
    reconcile: Callable[..., object] | None = None,
    undo: Callable[..., object] | None = None,
    scope: Literal["plan", "dag"] = "plan",
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """
    Make one outside change once, however often the task runs. Outside Airflow it is a plain call.

    ``key``, ``reconcile`` and ``undo`` are given the arguments that they name.

    :param key: A format string over the arguments, or a function of them. With the effect's name, it
        says which change this is.
    :param name: In place of the function's name, so that the function can be renamed or moved.
    :param ignore: The arguments, closure variables and attributes (``"self.trace_id"``) that are no part
        of the change.
    :param idempotent: The outside system drops a repeat that has the same ``idempotency_key``, an
        argument that the function must take. A change in doubt is then sent again, for as long as that
        system remembers a key: a duration, or ``True`` for 24 hours.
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
        spec = EffectSpec(
            function,
            key,
            name=name,
            ignore=ignore,
            idempotent=idempotent,
            reconcile=reconcile,
            undo=undo,
            scope=scope,
        )

        def plainly(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if spec.takes_key and KEY_ARGUMENT not in kwargs:
                kwargs[KEY_ARGUMENT] = as_uuid(spec.arguments.key_of(key, spec.arguments.bind(args, kwargs)))
            return function(*args, **kwargs)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if (at := here_for(spec.title)) is None:
                return plainly(args, kwargs)
            return drive(EffectCall(at, spec, args, kwargs).logic())

        @wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            if (at := here_for(spec.title)) is None:
                return await plainly(args, kwargs)
            return await AsyncDriver(at).drive(EffectCall(at, spec, args, kwargs).logic())

        wrapper = call_async if spec.is_async else call
        setattr(wrapper, EFFECT_MARK, spec)
        return wrapper  # type: ignore[return-value]

    return decorate
