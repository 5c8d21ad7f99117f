"""What an effect changes in its own input. A replay does not run it, so it makes those changes itself."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from airflow_blocked.core.replay import inputs
from airflow_blocked.runtime.durable.arguments import ATTRIBUTE, Arguments


class Write(NamedTuple):
    part: str
    #: The part's text before the call. Where it is no longer that, only what is missing is added.
    before: str | None
    how: str
    content: Any


def _items(value: Any) -> Any:
    """A shallow copy."""
    if isinstance(value, list | set | dict):
        return next(kind for kind in (list, set, dict) if isinstance(value, kind))(value)
    return inputs.state_of(value) if inputs.is_read_by_attributes(type(value)) else None


def snapshot(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _items(value) for name, value in parts.items()}


def between(name: str, before: Mapping[str, Any], items: Any, value: Any) -> tuple[str, Any]:
    """How a part has changed. Only what is new is kept, so that a growing list is stored once."""
    now = _items(value)
    if name not in before or before[name] is not value or now is None:
        return "set", value
    if isinstance(now, list):
        is_longer = len(now) > len(items) and all(a is b for a, b in zip(items, now, strict=False))
        return ("extend", [len(items), now[len(items) :]]) if is_longer else ("replace", now)
    if isinstance(now, set):
        return ("update", now - items) if now >= items else ("replace", now)
    new = {key: item for key, item in now.items() if key not in items or items[key] is not item}
    if isinstance(value, dict) and not items.keys() <= now.keys():
        return "replace", now
    return "update", new or now


def apply(write: Write, spec: Arguments, arguments: Mapping[str, Any], text_now: str | None) -> None:
    is_as_before = text_now == write.before
    value: Any = spec.parts(arguments).get(write.part)
    with suppress(AttributeError, KeyError, TypeError):  # The code has been edited since.
        if write.how == "extend":
            start, tail = write.content
            value.extend(tail[len(value) - start :] if len(value) >= start else ())
        elif write.how == "update":
            _update(value, write.content, overwrite=is_as_before)
        elif is_as_before and write.how == "replace":
            value.clear()
            (value.extend if isinstance(value, list) else value.update)(write.content)
        elif is_as_before and write.part.startswith(ATTRIBUTE):
            object.__setattr__(arguments["self"], write.part.removeprefix(ATTRIBUTE), write.content)
        elif is_as_before:
            spec.cells[write.part].cell_contents = write.content


def _update(value: Any, content: Any, *, overwrite: bool) -> None:
    if isinstance(value, set):
        value.update(content)
        return
    for key, item in content.items():
        if isinstance(value, dict):
            if overwrite or key not in value:
                value[key] = item
        elif overwrite:
            object.__setattr__(value, key, item)
