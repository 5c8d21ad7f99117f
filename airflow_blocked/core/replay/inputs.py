"""Reading a value that a call is given, so that it is known again in another process."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import io
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property, lru_cache
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from airflow_blocked.core.fingerprint import PLAIN, digest
from airflow_blocked.core.replay import clients
from airflow_blocked.core.replay.code import code_digest

MAX_DEPTH = 200
#: The attributes by which the wrapper of a step or an effect is known.
STEP_MARK, EFFECT_MARK = "__blocked_step__", "__blocked_effect__"

_SHORT = 100
#: The flag of a class that is not built into Python.
_HEAP_TYPE = 1 << 9
_TEXT = frozenset({str})
#: These order and run the author's calls, or log them, and give them nothing.
_MACHINERY = (logging.Logger, logging.LoggerAdapter, Executor)
_MACHINERY_MODULES = ("threading", "_thread", "asyncio.locks", "structlog")


class TooDeep(ValueError):
    pass


class StandIn(NamedTuple):
    """What counts in place of one of Airflow's objects: always, and only within a launch."""

    always: object = None
    within_launch: object = None


#: Answers ``None`` for a value that is to be read as it is.
StandInFor = Callable[[Any], StandIn | None]


class Reading(NamedTuple):
    #: What counts in every launch. What cannot be read is in it by its type.
    text: str
    #: The tokens and passwords among its attributes, which may be new in each launch.
    secrets: str = ""
    #: How its clients log in. A call may change that without changing its input.
    access: str = ""
    unreadable: tuple[object, ...] = ()
    #: How its hooks and clients are set up. That is the same in each launch, but not in another task.
    setup: str = ""


def read(value: object, stand_in: StandInFor = lambda value: None, skip: Iterable[object] = ()) -> Reading:
    """:raises TooDeep: if containers are nested more than ``MAX_DEPTH`` deep."""
    if type(value) in PLAIN:
        return Reading(_short(_plain(value)))
    reader = _Reader(stand_in, skip)
    try:
        text = reader.text(value, MAX_DEPTH)
    except RecursionError:
        raise TooDeep from None
    except RuntimeError:  # Another thread has changed it meanwhile.
        text = reader.by_type(value)
    return Reading(
        text, _joined(reader.secrets), _joined(reader.access), tuple(reader.unreadable), _joined(reader.setup)
    )


def _joined(texts: list[str]) -> str:
    return digest(",".join(sorted(texts))) if texts else ""


def closure_of(function: Callable[..., Any]) -> dict[str, CellType]:
    function = inspect.unwrap(function)
    cells = getattr(function, "__closure__", None)
    return dict(zip(function.__code__.co_freevars, cells, strict=True)) if cells else {}


def content_of(cell: CellType) -> object:
    with suppress(ValueError):
        return cell.cell_contents
    return None


def state_of(value: object) -> dict[str, Any]:
    """An object's attributes, without those that it only caches."""
    slots, cached = _layout(type(value))  # type: ignore[arg-type]
    state = {name: each for name, each in getattr(value, "__dict__", {}).items() if name not in cached}
    for slot in slots:
        with suppress(AttributeError):
            state[slot.__name__] = slot.__get__(value)
    if hasattr(type(value), "__pydantic_fields_set__"):
        for more in ("__pydantic_extra__", "__pydantic_private__"):
            state.update(getattr(value, more, None) or {})
    return state


@lru_cache(1024)
def _layout(kind: type) -> tuple[list[Any], set[str]]:
    members = [each for base in kind.__mro__ for each in vars(base).items()]
    slots = [each for name, each in members if inspect.ismemberdescriptor(each) and name[:2] != "__"]
    return slots, {name for name, each in members if isinstance(each, cached_property)}


def is_data(kind: type) -> bool:
    """Each field of such a class counts, whatever its name."""
    return dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__")


def is_read_by_attributes(kind: type) -> bool:
    """Whether an object is no more than its attributes, so that each can count by itself."""
    is_plain = _way_to_read(kind) is _Reader.copied and not _defines_state(kind)
    is_python = all(base is object or base.__flags__ & _HEAP_TYPE for base in kind.__mro__)
    return is_python and (is_plain or is_data(kind))


def _plain(value: Any) -> str:
    return hex(value) if type(value) is int and value.bit_length() > 64 else repr(value)


def _short(text: str) -> str:
    return text if len(text) < _SHORT else f"#{digest(text)}"


class _Reader:
    """Each container and object is read once, so the time is linear however they point at each other."""

    def __init__(self, stand_in: StandInFor, skip: Iterable[object]) -> None:
        self._stand_in = stand_in
        # Holding each value keeps its id from being used again.
        self._seen: dict[int, tuple[object, str]] = {id(each): (each, "") for each in skip}
        self.secrets: list[str] = []
        self.access: list[str] = []
        self.setup: list[str] = []
        self.unreadable: list[object] = []

    def text(self, value: Any, depth: int) -> str:
        kind = type(value)
        if kind in PLAIN:
            return _plain(value)
        if known := self._seen.get(id(value)):
            return known[1]
        if not depth:
            raise TooDeep
        self._seen[id(value)] = value, f"<cycle {len(self._seen)}>"
        if kind is dict:
            text = self._mapping(value, depth - 1)
        elif kind is list or kind is tuple:
            text = f"{kind.__name__}[{self._items(value, depth - 1)}]"
        else:
            text = self._object(value, depth - 1)
        self._seen[id(value)] = value, (text := _short(text))
        return text

    def _items(self, items: Collection[object], depth: int) -> str:
        if PLAIN.issuperset(map(type, items)):
            with suppress(ValueError):  # Python will not write a very long integer.
                return repr(list(items))
        return ",".join([self.text(item, depth) for item in items])

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> str:
        if "ti" in value and (stand_in := self._stand_in(value)):
            return self._of_stand_in(stand_in, depth)
        if _TEXT.issuperset(map(type, value)):
            names = sorted(value)
            return f"{{{names}:{self._items([value[name] for name in names], depth)}}}"
        pairs = [f"{self.text(key, depth)}:{self.text(item, depth)}" for key, item in value.items()]
        return f"{{{','.join(sorted(pairs))}}}"

    def by_type(self, value: object) -> str:
        self.unreadable.append(value)
        return f"?{type(value).__qualname__}"

    def _object(self, value: Any, depth: int) -> str:
        kind: Any = type(value)
        try:
            if stand_in := self._stand_in(value):
                return self._of_stand_in(stand_in, depth)
            # Not the module's name: Airflow makes that of a Dag file from its path.
            return f"{kind.__qualname__}({_way_to_read(kind)(self, value, depth)})"
        except Exception:
            return self.by_type(value)

    def _of_stand_in(self, stand_in: StandIn, depth: int) -> str:
        if stand_in.within_launch is not None:
            self.access.append(text := read(stand_in.within_launch).text)
            self.setup.append(text)
        return f"<{self.text(stand_in.always, depth)}>"

    def unordered(self, value: Iterable[object], depth: int) -> str:
        return ",".join(sorted([self.text(item, depth) for item in value]))

    def function(self, value: FunctionType, depth: int) -> str:
        if mark := getattr(value, STEP_MARK, None) or getattr(value, EFFECT_MARK, None):
            return self.text([mark.name, mark.arguments.made_with()], depth)
        code = code_digest(value.__code__)
        # To edit a helper changes no key, as with one that is global. A lambda has nothing but its code.
        self.secrets.append(code)
        name = code if value.__name__ == "<lambda>" else value.__qualname__
        held = [content_of(cell) for cell in value.__closure__ or ()]
        return self.text([name, value.__defaults__, value.__kwdefaults__, *held], depth)

    def client(self, value: object, depth: int) -> str:
        address, (settings, others), sent = (
            clients.address(value),
            clients.settings(value),
            clients.sent(value),
        )
        # One that cannot say where it points is equal only to itself.
        self.access.append(
            read([others, clients.credentials(value)]).text + ("" if address else str(id(value)))
        )
        self.secrets.append(read(sent).text)
        self.setup.append(
            read({name: each for name, each in sent.items() if not clients.is_credential(name)}).text
        )
        return self.text([address, settings], depth)

    def copied(self, value: Any, depth: int) -> str:
        """By the protocol with which Python copies an object. It gives all the state, or refuses."""
        try:
            parts = value.__reduce_ex__(4)
        except TypeError:
            if not issubclass(type(value), Collection):
                raise
            named = {key: value[key] for key in value.keys()} if hasattr(value, "keys") else None  # noqa: SIM118
            return self.text([named, None if isinstance(value, Mapping) else list(value)], depth)
        if isinstance(parts, str):
            return parts
        _, arguments, state, items, pairs = (*parts, None, None, None)[:5]
        if state is getattr(value, "__dict__", None) or _layout(type(value))[0]:  # type: ignore[arg-type]
            state = state if _defines_state(type(value)) else state_of(value)  # type: ignore[arg-type]
        if type(state) is dict and (names := list(filter(clients.is_credential, state))):
            self.secrets.append(self.text({name: state[name] for name in names}, depth))
            state = {name: each for name, each in state.items() if name not in names}
        return self.text([arguments, state or None, list(items or ()), list(pairs or ())], depth)


@lru_cache(1024)
def _defines_state(kind: type) -> bool:
    names = ("__getstate__", "__reduce__", "__reduce_ex__")
    return any(getattr(kind, name, None) is not getattr(object, name, None) for name in names)


def _refuse(reader: _Reader, value: object, depth: int) -> str:
    raise TypeError


_Way = Callable[[_Reader, Any, int], str]
_WAYS: tuple[tuple[Any, _Way], ...] = (
    (Enum, lambda reader, value, depth: repr(value.name or value.value)),
    (bytes | bytearray, lambda reader, value, depth: hashlib.sha256(value).hexdigest()),
    (memoryview, lambda reader, value, depth: hashlib.sha256(value.tobytes()).hexdigest()),
    (date | time, lambda reader, value, depth: str(value.isoformat())),
    (timedelta, lambda reader, value, depth: repr(value.total_seconds())),
    (Decimal | Fraction | UUID, lambda reader, value, depth: str(value)),
    (os.PathLike, lambda reader, value, depth: repr(str(value))),
    (set | frozenset, _Reader.unordered),
    (FunctionType, _Reader.function),
    (MethodType, lambda reader, value, depth: reader.text([value.__func__, value.__self__], depth)),
    (ModuleType, lambda reader, value, depth: str(value.__name__)),
    (type, lambda reader, value, depth: str(value.__qualname__)),
    (BuiltinFunctionType, lambda reader, value, depth: reader.text([value.__name__, value.__self__], depth)),
    (io.StringIO | io.BytesIO, lambda r, value, depth: r.text([value.getvalue(), value.tell()], depth)),
    (_MACHINERY, lambda reader, value, depth: ""),
)


@lru_cache(1024)
def _way_to_read(kind: type) -> _Way:
    if way := next((way for kinds, way in _WAYS if issubclass(kind, kinds)), None):
        return way
    if str(kind.__module__).startswith(_MACHINERY_MODULES) and "local" not in kind.__name__:
        return lambda reader, value, depth: ""
    if hasattr(kind, "get_secret_value"):
        return lambda reader, value, depth: reader.text(value.get_secret_value(), depth)
    if is_data(kind):
        return lambda reader, value, depth: reader.text(state_of(value), depth)
    if issubclass(kind, dict) and kind.__name__ in ("Counter", "defaultdict"):
        return lambda reader, value, depth: reader.text(dict(value), depth)
    if kind is object or (issubclass(kind, Iterator) and not _is_written_in_python(kind)):
        return _refuse
    return _Reader.client if clients.is_client(kind) else _Reader.copied


def _is_written_in_python(iterator: type) -> bool:
    """Such an iterator keeps its position in attributes, which can be read."""
    return inspect.isfunction(getattr(iterator, "__next__", None))
