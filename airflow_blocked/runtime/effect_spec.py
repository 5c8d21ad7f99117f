"""An effect as its author declared it, checked when it is decorated."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from string import Formatter
from typing import Any, Literal

from airflow_blocked.core import values
from airflow_blocked.core.codec import module_name
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.runtime import calling, calls, launches

KEY_ARGUMENT = "idempotency_key"
PLAIN_FUNCTION = "_without_effect"

_declared: dict[str, EffectSpec] = {}


def _required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


class EffectSpec:
    def __init__(
        self,
        function: Callable[..., Any],
        key: str | Callable[..., object],
        idempotent: bool,
        reconcile: Callable[..., object] | None,
        undo: Callable[..., object] | None,
        scope: Literal["plan", "dag"],
    ) -> None:
        calls.check_decorable("@effect", function)
        self.function, self.name = function, function.__name__
        self.title = f"Effect {self.name}"
        self.origin = f"{module_name(function.__module__)}:{function.__qualname__}"
        if made_with := calls.made_with(function):
            self.origin += f"#{fingerprint(made_with)}"
        self.scope: Literal["plan", "dag"] = values.choice("scope", scope, "plan", "dag")
        self.idempotent = values.choice("idempotent", idempotent, True, False)
        self.reconcile = values.function("reconcile", reconcile)
        # An undo has an intent and a receipt of its own, so one that is an effect is called plainly.
        self.undo = undo = getattr(undo, PLAIN_FUNCTION, values.function("undo", undo))
        self.key = key
        self.bind = calls.binder(function, without=KEY_ARGUMENT)
        #: A function that exists only while a body runs cannot be found by the task that undoes it.
        self.made_in_body = "<locals>" in self.origin and launches.active() is not None

        parameters = inspect.signature(function).parameters
        self.takes_key = KEY_ARGUMENT in parameters
        if idempotent and not self.takes_key:
            raise TypeError(
                f"{self.title} is idempotent, so it must take the keyword argument {KEY_ARGUMENT} "
                "and send it to the outside system."
            )
        names = [name for name in parameters if name != KEY_ARGUMENT]
        self._check_names("key", self._names_in_key(), names)
        self._check_names("reconcile", _required(reconcile) if reconcile else (), [*names, KEY_ARGUMENT])
        unknown = [name for name in _required(undo) if name not in (*names, KEY_ARGUMENT)] if undo else []
        self._check_names("undo", unknown[1:], [*names, KEY_ARGUMENT, unknown[0]] if unknown else [])
        self.result_argument = unknown[0] if unknown else "result"
        _declared[self.origin] = self

    def _names_in_key(self) -> list[str]:
        if callable(self.key):
            return _required(self.key)
        if not isinstance(self.key, str) or not self.key:
            raise TypeError(f"{self.title}: key={self.key!r} must be a format string or a function.")
        fields = (field for _, field, _, _ in Formatter().parse(self.key) if field is not None)
        return [re.split(r"[.\[]", field)[0] for field in fields]

    def _check_names(self, setting: str, used: Collection[str], known: Collection[str]) -> None:
        for name in used:
            if name not in known:
                raise ValueError(
                    f"{self.title}: {setting} names {name!r}, which is not one of its arguments "
                    f"({', '.join(known) or 'it has none'})."
                )

    def key_of(self, arguments: Mapping[str, Any]) -> str:
        key = str(
            calling.start(self.key, arguments) if callable(self.key) else self.key.format_map(arguments)
        )
        if re.search(r" at 0x[0-9a-f]+>", key):
            raise ValueError(
                f"{self.title}: the key {key!r} would differ in every process. Use an id instead."
            )
        return key

    def kept_for_undo(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Only what ``undo`` and ``reconcile`` name, so that a client object among them does no harm."""
        readers = filter(None, (self.undo, self.reconcile))
        return {
            name: value for reader in readers for name, value in calling.wanted(reader, arguments).items()
        }


def find(origin: str, name: str) -> EffectSpec:
    if origin not in _declared and not any(spec.name == name for spec in _declared.values()):
        import_module(origin.partition(":")[0])  # The body may have imported it only when it ran.
    namesakes = [spec for spec in _declared.values() if spec.name == name]
    spec = _declared.get(origin) or (namesakes[0] if len(namesakes) == 1 else None)
    if spec is None or spec.undo is None:
        raise LookupError(f"The effect {origin} is no longer there with an undo. Put it back.")
    return spec
