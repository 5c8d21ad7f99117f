"""What an effect changes in its own input. A replay does not run it, so it makes those changes itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from airflow_blocked.core.fingerprint import PLAIN
from airflow_blocked.core.replay import inputs
from airflow_blocked.provider.stand_ins import stand_in

#: Keys, indexes and attribute names, from the parts of a call down to one value.
Path = tuple[Any, ...]


class Write(NamedTuple):
    path: Path
    #: ``extend`` has an index and the items from there on. ``pick`` has the old indexes of a list's items.
    how: Literal["set", "delete", "extend", "pick", "add", "discard"]
    content: Any = None


class Snapshot(NamedTuple):
    value: Any
    #: By key, index or attribute; or the members of a set.
    inner: dict[Any, Snapshot] | set[object] | None


def _members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if type(value) in PLAIN or stand_in(value):
        return None
    if isinstance(value, dict):
        return dict(value)
    return inputs.state_of(value) if inputs.is_read_by_attributes(type(value)) else None


def snapshot(value: object, seen: set[int] | None = None, depth: int = inputs.MAX_DEPTH) -> Snapshot:
    seen = set() if seen is None else seen
    if type(value) in PLAIN or id(value) in seen or not depth:
        return Snapshot(value, None)
    seen.add(id(value))
    if (members := _members(value)) is None:
        return Snapshot(value, set(value) if isinstance(value, set) else None)
    return Snapshot(value, {key: snapshot(each, seen, depth - 1) for key, each in members.items()})


def since(before: Snapshot | None, value: Any, path: Path) -> Iterator[Write]:
    """Only what differs, so that a growing list is stored once, and its items stay the objects they are."""
    if before is None or before.value is not value:
        if not (
            before and type(value) in PLAIN and (type(value), value) == (type(before.value), before.value)
        ):
            yield Write(path, "set", value)
    elif isinstance(before.inner, set):
        yield from (Write(path, "add", each) for each in value - before.inner)
        yield from (Write(path, "discard", each) for each in before.inner - value)
    elif before.inner is not None:
        old, new = before.inner, _members(value) or {}
        if isinstance(value, list):
            yield from _of_list(old, value, path)
            return
        yield from (Write((*path, key), "delete") for key in old.keys() - new.keys())
        for key, each in new.items():
            yield from since(old.get(key), each, (*path, key))


def _of_list(old: dict[Any, Snapshot], items: list[Any], path: Path) -> Iterator[Write]:
    places = {id(each.value): index for index, each in old.items()}
    is_in_place = len(items) >= len(old) and all(each.value is items[index] for index, each in old.items())
    if not is_in_place and all(id(each) in places for each in items):
        picked = [places[id(each)] for each in items]
        yield Write(path, "pick", picked)
        old = {index: old[place] for index, place in enumerate(picked)}
    elif len(items) < len(old):
        yield Write(path, "pick", list(range(len(items))))
    for index, each in enumerate(items[: len(old)]):
        yield from since(old[index], each, (*path, index))
    if len(items) > len(old):
        yield Write(path, "extend", [len(old), items[len(old) :]])


def apply(write: Write, root: object, *, overwrite: bool) -> None:
    """Without ``overwrite``, it adds only what is missing. ``root`` holds the first step of its path."""
    with suppress(AttributeError, LookupError, TypeError):  # The code has been edited since.
        holder: Any = root
        for step in write.path[:-1] if write.how in ("set", "delete") else write.path:
            holder = holder[step] if isinstance(holder, dict | list | tuple) else getattr(holder, step)
        key: Any = write.path[-1] if write.path else None
        is_container = isinstance(holder, dict | list)
        if write.how == "extend" and len(holder) >= write.content[0]:
            holder.extend(write.content[1][len(holder) - write.content[0] :])
        elif write.how == "add":
            holder.add(write.content)
        elif write.how == "set" and (overwrite or (isinstance(holder, dict) and key not in holder)):
            (type(holder).__setitem__ if is_container else object.__setattr__)(holder, key, write.content)
        elif write.how == "delete" and overwrite:
            (type(holder).__delitem__ if is_container else object.__delattr__)(holder, key)
        elif write.how == "pick" and overwrite:
            holder[:] = [holder[index] for index in write.content]
        elif write.how == "discard" and overwrite:
            holder.discard(write.content)
