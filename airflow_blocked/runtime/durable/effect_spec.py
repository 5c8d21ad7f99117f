"""An effect as its author declared it, checked when it is decorated."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import cached_property
from importlib import import_module
from typing import Any, Literal

from airflow_blocked.core import values
from airflow_blocked.core.codec import module_name
from airflow_blocked.core.effects import IDEMPOTENCY_WINDOW
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.replay.code import code_digest
from airflow_blocked.core.replay.inputs import EFFECT_MARK, Reading
from airflow_blocked.core.values import Duration
from airflow_blocked.runtime import calling
from airflow_blocked.runtime.durable import arguments
from airflow_blocked.runtime.durable.arguments import Arguments, Key, required

KEY_ARGUMENT = "idempotency_key"

_declared: dict[str, EffectSpec] = {}


class EffectSpec:
    def __init__(
        self,
        function: Callable[..., Any],
        key: Key,
        *,
        name: str | None,
        ignore: str | Iterable[str] | None,
        idempotent: bool | Duration,
        reconcile: Callable[..., object] | None,
        undo: Callable[..., object] | None,
        scope: Literal["plan", "dag"],
    ) -> None:
        arguments.check_decorable("@effect", function)
        self.function, self.key, self._is_named = function, key, name is not None
        self.name = function.__name__ if name is None else values.name("name", name)
        self.title = f"Effect {self.name}"
        self.arguments = Arguments(self.title, function, ignore, without=KEY_ARGUMENT)
        self.is_async = arguments.is_async(function)
        self._home = f"{module_name(function.__module__ or '')}:{function.__qualname__}"
        made_with = [each.text for each in self.arguments.fixed.values()]
        #: By this the task that undoes it finds it.
        self.origin = f"{self._home}#{fingerprint(made_with)}" if made_with else self._home
        self.scope: Literal["plan", "dag"] = values.choice("scope", scope, "plan", "dag")
        self.idempotent: timedelta | None = IDEMPOTENCY_WINDOW if idempotent is True else None
        if not isinstance(idempotent, bool):
            self.idempotent = values.duration("idempotent", idempotent)
        self.reconcile = values.function("reconcile", reconcile)
        # An undo has an intent and a receipt of its own, so one that is an effect is called plainly.
        as_effect = getattr(undo, EFFECT_MARK, None)
        self.undo = undo = as_effect.function if as_effect else values.function("undo", undo)
        #: A function that exists only while a body runs cannot be found by the task that undoes it.
        self.is_local = "<locals>" in self._home and self.arguments.is_made_in_body

        self.takes_key = KEY_ARGUMENT in inspect.signature(function).parameters
        if self.idempotent and not self.takes_key:
            raise TypeError(
                f"{self.title} is idempotent, so it must take the keyword argument {KEY_ARGUMENT} "
                "and send it to the outside system."
            )
        names, check = list(self.arguments.signature.parameters), self.arguments.check_names
        check("key", self.names_in_key(), names)
        check("reconcile", required(reconcile) if reconcile else (), [*names, KEY_ARGUMENT])
        unknown = [name for name in required(undo) if name not in (*names, KEY_ARGUMENT)] if undo else []
        check("undo", unknown[1:], [*names, KEY_ARGUMENT, unknown[0]] if unknown else [])
        self.result_argument = unknown[0] if unknown else "result"
        _declared[self.origin] = self

    def names_in_key(self) -> list[str]:
        return self.arguments.names_in(self.key)

    @cached_property
    def as_input(self) -> dict[str, Reading]:
        """What every call of it is given. One that has a ``name`` may be renamed and moved."""
        code = code_digest(getattr(inspect.unwrap(self.function), "__code__", self.function.__code__))
        itself = {"the function": Reading("" if self._is_named else self._home, self._home + code)}
        return {**itself, **self.arguments.fixed}

    @property
    def names_any_function(self) -> bool:
        return self._is_named

    def kept_for_undo(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Only what ``undo`` and ``reconcile`` name, so that a client object among them does no harm."""
        readers = filter(None, (self.undo, self.reconcile))
        return {
            name: value for reader in readers for name, value in calling.wanted(reader, arguments).items()
        }


def find(origin: str, name: str) -> EffectSpec:
    from airflow_blocked.runtime.durable import format1

    if origin not in _declared and not any(spec.name == name for spec in _declared.values()):
        import_module(origin.partition(":")[0])  # The body may have imported it only when it ran.
    namesakes = [spec for spec in _declared.values() if spec.name == name]
    if len(namesakes) > 1:
        namesakes = [spec for spec in namesakes if format1.origin_of(spec.function) == origin]
    spec = _declared.get(origin) or (namesakes[0] if len(namesakes) == 1 else None)
    if spec is None or spec.undo is None:
        raise LookupError(f"The effect {origin} is no longer there with an undo. Put it back.")
    return spec
