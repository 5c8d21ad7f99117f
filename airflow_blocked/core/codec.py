"""
Results as JSON that keeps their types. Nothing is pickled: reading runs no code that the data names.

A value that JSON lacks is an object ``{"$": kind, "v": content}``. This is a stored format.
"""

from __future__ import annotations

import base64
import dataclasses
import math
import re
import sys
from array import array
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from importlib import import_module
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from time import struct_time
from types import MappingProxyType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from airflow_blocked.core import factories

MAX_DEPTH = 100
_TAG = "$"
_found: dict[str, type] = {}
_DAG_FILE_PREFIX = re.compile(r"^unusual_prefix_[0-9a-f]+_")


class Unstorable(TypeError):
    """A value cannot be stored, or read back. No retry can mend that."""


def _b64(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


#: Types with a flat form: its name, how to write it and how to read it.
_FLAT: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    int: ("int", hex, lambda text: int(text, 16)),
    float: ("float", repr, float),
    str: (
        "str",
        lambda text: _b64(text.encode(errors="surrogatepass")),
        lambda v: base64.b64decode(v).decode(errors="surrogatepass"),
    ),
    bytes: ("bytes", _b64, base64.b64decode),
    bytearray: ("bytearray", _b64, lambda text: bytearray(base64.b64decode(text))),
    complex: ("complex", repr, complex),
    Decimal: ("decimal", str, Decimal),
    Fraction: ("fraction", str, Fraction),
    UUID: ("uuid", str, UUID),
    PosixPath: ("path", str, PosixPath),
    PurePosixPath: ("pure_path", str, PurePosixPath),
    date: ("date", date.isoformat, date.fromisoformat),
    timedelta: ("timedelta", lambda t: [t.days, t.seconds, t.microseconds], lambda parts: timedelta(*parts)),
    PureWindowsPath: ("windows_path", str, PureWindowsPath),
    **{
        kind: (kind.__name__, str, kind)
        for kind in (IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network)
    },
}
_READ_FLAT = {name: read for name, _, read in _FLAT.values()}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {"dict": dict, "OrderedDict": OrderedDict}
#: Types that are made of other values: its name, how to list those and how to make it from them.
_COMPOUND: dict[type, tuple[str, Callable[[Any], Any], Callable[..., Any]]] = {
    Counter: ("Counter", lambda counts: [dict(counts)], Counter),
    deque: ("deque", lambda items: [list(items), items.maxlen], deque),
    range: ("range", lambda span: [span.start, span.stop, span.step], range),
    slice: ("slice", lambda span: [span.start, span.stop, span.step], slice),
    array: ("array", lambda items: [items.typecode, items.tolist()], array),
    ChainMap: ("ChainMap", lambda chain: list(chain.maps), ChainMap),
    MappingProxyType: ("mappingproxy", lambda view: [dict(view)], MappingProxyType),
    type({}.keys()): ("keys", list, lambda *keys: dict.fromkeys(keys).keys()),
    type({}.values()): ("values", list, lambda *values: dict(enumerate(values)).values()),
    type({}.items()): ("items", list, lambda *pairs: dict(pairs).items()),
    SimpleNamespace: ("namespace", lambda space: [vars(space)], lambda names: SimpleNamespace(**names)),
    re.Pattern: ("pattern", lambda pattern: [pattern.pattern, pattern.flags], re.compile),
    timezone: ("timezone", lambda zone: list(zone.__getinitargs__()), timezone),
    struct_time: ("struct_time", lambda t: [*t, t.tm_zone, t.tm_gmtoff], lambda *parts: struct_time(parts)),
    factories.Copies: ("copies", lambda copies: [copies.value], factories.Copies),
}
_READ_COMPOUND = {name: make for name, _, make in _COMPOUND.values()} | {"defaultdict": defaultdict}
#: Classes of libraries that are not imported here, and the arguments that make one of their values again.
_ARGUMENTS: dict[str, Callable[[Any], list[Any]]] = {
    "pendulum.duration:Duration": lambda d: [
        d.remaining_days,
        d.seconds,
        d.microseconds,
        0,
        0,
        0,
        d.weeks,
        d.years,
        d.months,
    ],
    "pendulum.interval:Interval": lambda span: [span.start, span.end],
    "pydantic.networks:NameEmail": lambda address: [address.name, address.email],
    "pydantic.types:ByteSize": lambda size: [int(size)],
}


def encode(value: object) -> bytes:
    return msgspec.json.encode(_pack(value, MAX_DEPTH))


def decode(data: bytes | str | msgspec.Raw, names: Mapping[str, Any] | None = None) -> Any:
    """``names`` are those that the reading code sees. A class among them is preferred to its namesakes."""
    return unpack(msgspec.json.decode(data), lambda name: _find_class(name, names or {}))


def module_name(name: str) -> str:
    """Without the part that Airflow makes from a Dag file's path, which differs by worker and version."""
    return _DAG_FILE_PREFIX.sub("", name)


def name_of(kind: type | Callable[..., Any]) -> str:
    return f"{module_name(kind.__module__)}:{kind.__qualname__}"


def _pack(value: Any, depth: int) -> Any:
    kind = type(value)
    if value is None or kind is bool or (kind is str and (value.isascii() or _is_unicode(value))):
        return value
    if (kind is int and abs(value) < 2**63) or (kind is float and math.isfinite(value)):
        return value
    if not depth:
        raise Unstorable(f"it is nested more than {MAX_DEPTH} deep, or holds itself")
    depth -= 1
    if kind is list:
        return [_pack(item, depth) for item in value]
    if kind is dict and _TAG not in value and all(type(key) is str and key.isascii() for key in value):
        return {key: _pack(item, depth) for key, item in value.items()}
    if kind in _FLAT:
        return {_TAG: _FLAT[kind][0], "v": _FLAT[kind][1](value)}
    if _COLLECTIONS.get(kind.__name__) is kind:
        return {_TAG: kind.__name__, "v": [_pack(item, depth) for item in value]}
    if _MAPPINGS.get(kind.__name__) is kind:
        return {_TAG: kind.__name__, "v": [_pack(list(pair), depth) for pair in value.items()]}
    if kind in _COMPOUND:
        return {_TAG: _COMPOUND[kind][0], "v": _pack(_COMPOUND[kind][1](value), depth)}
    if kind is defaultdict:
        parts = [_pack_factory(value.default_factory, depth), _pack(dict(value), depth)]
        return {_TAG: "defaultdict", "v": parts}
    form, content = _take_apart(value)
    _found[name := name_of(kind)] = kind
    return {_TAG: form, "class": name, "v": _pack(content, depth)}


def _pack_factory(factory: Any, depth: int) -> Any:
    if isinstance(factory, type):
        _found[name := name_of(factory)] = factory
        return {_TAG: "type", "class": name, "v": None}
    if factory is not None and not factories.is_constant(factory):
        raise Unstorable(
            "it holds a defaultdict whose factory is a function that may not always give the same value. "
            "Return it as a dict"
        )
    return factory and _pack(factories.Copies(factory()), depth)


def _is_unicode(text: str) -> bool:
    return not re.search("[\ud800-\udfff]", text)


def _take_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if isinstance(value, Enum):
        return "enum", value.value
    if isinstance(value, datetime | time):
        day = [value.year, value.month, value.day] if isinstance(value, datetime) else []
        clock = [value.hour, value.minute, value.second, value.microsecond]
        return "moment", [day + clock, getattr(value.tzinfo, "key", None) or value.utcoffset(), value.fold]
    if isinstance(value, date):
        return "day", [value.year, value.month, value.day]
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return "namedtuple", list(value)
    if hasattr(kind, "__pydantic_fields_set__"):
        return "model", value.__getstate__()
    if dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        return "dataclass", {**getattr(value, "__dict__", {}), **fields}
    if arguments := _ARGUMENTS.get(name_of(kind)):
        return "call", arguments(value)
    if kind.__module__ == "pydantic.networks":
        return "url", str(value)
    if _is_secret(kind):
        return "secret", encode(value.get_secret_value())
    if isinstance(value, ZoneInfo) and value.key:
        return "zone", value.key
    raise Unstorable(f"it holds a value of type {name_of(kind).replace(':', '.').removeprefix('builtins.')}")


def _is_secret(kind: type) -> bool:
    return hasattr(kind, "get_secret_value") and any(b.__module__ == "pydantic.types" for b in kind.__mro__)


def unpack(data: Any, find: Callable[[str], type]) -> Any:
    """Read parsed JSON. ``find`` gives the class that has a stored name."""
    if type(data) is list:
        return [unpack(item, find) for item in data]
    if type(data) is not dict:
        return data
    if _TAG not in data:
        return {key: unpack(item, find) for key, item in data.items()}
    form, content = data[_TAG], unpack(data["v"], find)
    if form in _READ_FLAT:
        return _READ_FLAT[form](content)
    if builtin := _COLLECTIONS.get(form) or _MAPPINGS.get(form):
        return builtin(content)
    if form in _READ_COMPOUND:
        return _READ_COMPOUND[form](*content)
    if "class" not in data:
        raise Unstorable(f"it has the form {form!r}, from a newer airflow-blocked")
    return _put_together(form, find(data["class"]), content, find)


def _put_together(form: str, kind: Any, content: Any, find: Callable[[str], type]) -> Any:
    if form == "enum" and issubclass(kind, Enum):
        return kind(content)
    if form == "moment" and issubclass(kind, datetime | time):
        fields, zone, fold = content
        return kind(*fields, tzinfo=_zone(zone, kind), fold=fold)
    if form == "day" and issubclass(kind, date):
        return kind(*content)
    if form == "namedtuple" and issubclass(kind, tuple):
        return tuple.__new__(kind, content)
    if form == "url" and kind.__module__ == "pydantic.networks":
        return kind(content)
    if form == "model" and hasattr(kind, "__pydantic_fields_set__"):
        for name, info in kind.model_fields.items():
            if name not in content["__dict__"]:
                _check_optional(kind, name, not info.is_required())
                content["__dict__"][name] = info.get_default(call_default_factory=True)
        model = kind.__new__(kind)
        model.__setstate__(content)
        return model
    if form == "dataclass" and dataclasses.is_dataclass(kind) and isinstance(kind, type):
        for field in dataclasses.fields(kind):
            if field.name not in content:
                default = field.default_factory() if callable(field.default_factory) else field.default
                _check_optional(kind, field.name, default is not dataclasses.MISSING)
                content[field.name] = default
        instance = object.__new__(kind)
        for name, value in content.items():
            object.__setattr__(instance, name, value)
        return instance
    if form == "type":
        return kind
    if form == "secret" and _is_secret(kind):
        secret = object.__new__(kind)
        secret._secret_value = unpack(msgspec.json.decode(content), find)
        return secret
    if form == "zone" and issubclass(kind, ZoneInfo):
        return kind(content)
    if form == "call" and name_of(kind) in _ARGUMENTS:
        return kind(*content)
    raise Unstorable(f"{name_of(kind)} is no longer a {form}")


def _check_optional(kind: type, field: str, has_default: bool) -> None:
    if not has_default:
        raise Unstorable(f"{name_of(kind)} has gained the field {field!r} since it was stored")


def _zone(zone: str | timedelta | None, kind: type) -> tzinfo | None:
    if zone is None:
        return None
    if kind.__module__.startswith("pendulum"):
        found: tzinfo = sys.modules["pendulum"].timezone(
            zone if isinstance(zone, str) else int(zone.total_seconds())
        )
        return found
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(zone)


def _find_class(name: str, names: Mapping[str, Any]) -> type:
    module, _, qualname = name.partition(":")
    for found in (names.get(qualname.rpartition(".")[2]), getattr(sys.modules.get(module), qualname, None)):
        if isinstance(found, type) and name_of(found) == name:
            return found
    # Among those that are loaded first, as to import a Dag file would run it again.
    if name not in _found:
        if not (kind := _loaded_class(name)):
            with suppress(ImportError):
                import_module(module)
        if not (kind := kind or _loaded_class(name)):
            if "[" in qualname:  # A generic model, which is given its arguments only when it is used.
                return _find_class(name.partition("[")[0], names)
            raise Unstorable(f"the class {name} cannot be found")
        _found[name] = kind
    return _found[name]


def _loaded_class(name: str) -> type | None:
    qualname = name.partition(":")[2]
    matches = [
        kind for kind in subclasses(object, set()) if kind.__qualname__ == qualname and name_of(kind) == name
    ]
    return matches[-1] if matches else None


def subclasses(kind: type, seen: set[int]) -> Iterator[type]:
    direct: list[type] = type.__subclasses__(kind)
    for subclass in direct:
        if id(subclass) not in seen:
            seen.add(id(subclass))
            yield subclass
            yield from subclasses(subclass, seen)
