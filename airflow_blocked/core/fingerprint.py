"""Hashes of values that are the same in every process, whatever the order of dicts and sets."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_MARKS_OF_A_HANDLE = ("close", "aclose", "__enter__", "__aenter__", "get_conn", "dispose")
_NAMES_OF_A_HANDLE = ("Client", "Hook", "Logger")
_PLAIN = frozenset({str, int, float, bool, type(None)})


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def fingerprint(value: object) -> str:
    return digest(_canonical(value, ()))


def as_uuid(value: object) -> str:
    """Some services take only a UUID for an idempotency key."""
    return str(UUID(fingerprint(value), version=4))


def _canonical(value: Any, parents: tuple[int, ...]) -> str:
    kind = type(value)
    if kind in _PLAIN:
        return repr(value)
    if id(value) in parents:
        return "<cycle>"
    inner = partial(_canonical, parents=(*parents, id(value)))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(inner, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(f'{inner(k)}:{inner(v)}' for k, v in value.items()))}}}"
    if isinstance(value, Set):
        return f"set({','.join(sorted(map(inner, value)))})"
    if isinstance(value, bytes | bytearray | memoryview):
        return f"bytes({hashlib.sha256(value).hexdigest()})"
    if isinstance(value, date | time):
        return f"time({value.isoformat()})"
    if isinstance(value, timedelta):
        return f"span({value.total_seconds()})"
    # Not the module's name: Airflow makes that of a Dag file from its path, which differs by worker.
    return f"{kind.__qualname__}({inner(_content(value))})"


def is_data(value: object) -> bool:
    return dataclasses.is_dataclass(value) or hasattr(type(value), "__pydantic_fields__")


def is_handle(kind: type) -> bool:
    """A client, hook, session or lock: a way to reach something, whose state is no part of a call's input."""
    return any(hasattr(kind, name) for name in _MARKS_OF_A_HANDLE) or kind.__name__.endswith(
        _NAMES_OF_A_HANDLE
    )


def _content(value: Any) -> object:
    """What tells one object from another of its class."""
    kind: Any = type(value)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, os.PathLike):
        return str(value)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, FunctionType | MethodType):
        return value.__qualname__, value.__code__, getattr(value, "__self__", None)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, ModuleType | type | BuiltinFunctionType):
        return getattr(value, "__qualname__", value.__name__)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "__pydantic_fields__"):
        return dict(value)
    if hasattr(kind, "get_secret_value"):
        return value.get_secret_value()
    if fields := getattr(kind, "__struct_fields__", None):
        return {name: getattr(value, name) for name in fields}
    # Arrays and frames abbreviate their repr.
    for export in ("tolist", "to_csv", "write_csv", "to_pydict", "getvalue"):
        if hasattr(kind, export):
            return getattr(value, export)()
    attributes = getattr(value, "__dict__", {})
    if isinstance(attributes.get("_content"), bytes):  # An HTTP response that has been read.
        return attributes["_content"]
    if is_handle(kind):
        return {name: each for name, each in attributes.items() if name.endswith("conn_id")}
    if kind.__repr__ is not object.__repr__:
        return _ADDRESS.sub("", repr(value))
    slots = (name for base in kind.__mro__ for name in getattr(base, "__slots__", ()))
    return {**attributes, **{name: getattr(value, name, None) for name in slots if not name.startswith("__")}}
