"""What a step or an effect is given, part by part: its arguments, its ``self`` and its closure."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from string import Formatter
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.fingerprint import PLAIN
from airflow_blocked.core.replay import clients, inputs
from airflow_blocked.core.replay.code import attributes_used
from airflow_blocked.core.replay.inputs import Reading
from airflow_blocked.provider.stand_ins import is_operator, stand_in
from airflow_blocked.runtime import calling
from airflow_blocked.runtime.durable import run

Key = str | Callable[..., object]
#: The names of parts that are not arguments begin with one of these.
ATTRIBUTE, VARIABLE = "self.", "closure variable "


def check_decorable(decorator: str, function: Any) -> None:
    if not inspect.isfunction(function):
        raise TypeError(f"{decorator} goes on a function, and got {function!r}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{decorator} cannot remember the generator {function.__name__}. Return a list.")


def is_async(function: Callable[..., Any]) -> bool:
    """Also behind a plain decorator that hands its coroutine on."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))


def required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def describe(part: str) -> str:
    return f"argument {part}" if part.isidentifier() and part != "self" else part


def option_for(part: str) -> str:
    return f"ignore={part.removeprefix(VARIABLE)!r}"


class Arguments:
    def __init__(
        self, title: str, function: Callable[..., Any], ignore: str | Iterable[str] | None, without: str = ""
    ) -> None:
        self.title, self._function, self._without = title, function, without
        self._ignored = set(values.several(ignore))
        cells = inputs.closure_of(function)
        if self._ignored:
            named = [each for each in self._ignored if not str(each).startswith(ATTRIBUTE)]
            if not any(each.kind is each.VAR_KEYWORD for each in self.signature.parameters.values()):
                self.check_names("ignore", named, [*self.signature.parameters, *cells])
        self.cells = {VARIABLE + name: cell for name, cell in cells.items() if name not in self._ignored}
        #: A function that is made in a body closes over variables that the body goes on changing.
        self.is_made_in_body = run.in_body()
        #: Its closure, if that was read when it was decorated.
        self.fixed: dict[str, Reading] = {}
        if not self.is_made_in_body:
            closure = {name: inputs.content_of(cell) for name, cell in self.cells.items()}
            self.fixed, self.cells = {name: _loosely(each) for name, each in closure.items()}, {}

    @cached_property
    def signature(self) -> inspect.Signature:
        whole = inspect.signature(self._function)
        return whole.replace(parameters=[p for p in whole.parameters.values() if p.name != self._without])

    @cached_property
    def _positional(self) -> tuple[str, ...] | None:
        parameters = self.signature.parameters
        return (
            tuple(parameters) if all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters.values()) else None
        )

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """By name, so that ``f(1)`` and ``f(x=1)`` are one call."""
        if not kwargs and self._positional is not None and len(args) == len(self._positional):
            return dict(zip(self._positional, args, strict=True))
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)

    def check_names(self, setting: str, used: Collection[str], known: Collection[str]) -> None:
        for name in used:
            if name not in known:
                raise ValueError(
                    f"{self.title}: {setting} names {name!r}, which is not one of its arguments "
                    f"({', '.join(known) or 'it has none'})."
                )

    def names_in(self, key: Key) -> list[str]:
        if callable(key):
            return required(key)
        if not isinstance(key, str) or not key:
            raise TypeError(f"{self.title}: key={key!r} must be a format string or a function.")
        fields = (field for _, field, _, _ in Formatter().parse(key) if field is not None)
        return [re.split(r"[.\[]", field)[0] for field in fields]

    def key_of(self, key: Key, arguments: Mapping[str, Any]) -> str:
        text = str(calling.start(key, arguments) if callable(key) else key.format_map(arguments))
        if re.search(r" at 0x[0-9a-f]+>", text):
            raise ValueError(
                f"{self.title}: its key holds an address, which would differ in every process. Use an id."
            )
        return text

    def made_with(self) -> list[object]:
        """What tells it from the other functions that one factory, or one loop, makes."""
        return [each.text for each in self.fixed.values()] or list(
            map(inputs.content_of, self.cells.values())
        )

    def parts(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        found = dict(arguments)
        if (
            "self" in found
            and "self" not in self._ignored
            and (state := self._state(found["self"])) is not None
        ):
            found.update(state, self=None if is_operator(found["self"]) else type(found["self"]))
        for name, cell in self.cells.items():
            found[name] = inputs.content_of(cell)
        if not self._ignored:
            return found
        rest = [p.name for p in self.signature.parameters.values() if p.kind is p.VAR_KEYWORD]
        found.update(
            {name: {k: v for k, v in found[name].items() if k not in self._ignored} for name in rest}
        )
        return {name: value for name, value in found.items() if name not in self._ignored}

    def _state(self, owner: Any) -> dict[str, Any] | None:
        """The attributes that the method can reach. ``None`` if its object is to be read whole."""
        kind: Any = type(owner)
        used = attributes_used(kind, self._function)
        if is_operator(owner):
            used = used or frozenset()
        elif stand_in(owner) or not inputs.is_read_by_attributes(kind):
            return None
        state = inputs.state_of(owner)
        return {ATTRIBUTE + name: state[name] for name in sorted(state) if used is None or name in used}

    def read(self, parts: Mapping[str, Any], owner: object = None) -> dict[str, Reading]:
        readings = {}
        for name, value in parts.items():
            try:
                reading = inputs.read(value, stand_in)
            except inputs.TooDeep:
                raise Unstorable(
                    f"{self.title}: {describe(name)} is nested more than {inputs.MAX_DEPTH} deep. "
                    f"Flatten it, or give {option_for(name)}."
                ) from None
            if owner is not None and name.startswith(ATTRIBUTE) and _counts_only_in_launch(owner, name):
                reading = only_in_launch(reading, is_setup=is_operator(owner))
            readings[name] = reading
        return readings

    def reread(
        self, arguments: Mapping[str, Any], before: Mapping[str, Any], readings: Mapping[str, Reading]
    ) -> dict[str, Reading]:
        """The parts as they are after the call. ``before`` is what ``parts`` gave then."""
        now = self.parts(arguments)
        fixed = {
            name for name, value in now.items() if type(value) in PLAIN and before.get(name, now) is value
        }
        fresh = self.read({name: now[name] for name in now.keys() - fixed}, arguments.get("self"))
        return {**{name: readings[name] for name in fixed}, **fresh}


def changed(before: Mapping[str, Reading], after: Mapping[str, Reading]) -> list[str]:
    """A client's way of logging in is not its input."""
    return sorted(n for n in before.keys() | after.keys() if before.get(n, ())[:2] != after.get(n, ())[:2])


def only_in_launch(reading: Reading, *, is_setup: bool = False) -> Reading:
    setup = reading.text + reading.setup if is_setup else ""
    return Reading("", reading.text + reading.secrets, reading.access, setup=setup)


def _counts_only_in_launch(owner: object, part: str) -> bool:
    return is_operator(owner) or (clients.is_credential(part) and not inputs.is_data(type(owner)))


def _loosely(value: object) -> Reading:
    try:
        return inputs.read(value, stand_in)
    except inputs.TooDeep:
        return Reading(type(value).__qualname__)
