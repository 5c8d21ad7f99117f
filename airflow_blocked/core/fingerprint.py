"""Hashes of plain data that are the same in every process. The ledger's keys are made of them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from typing import Any
from uuid import UUID

from msgspec import Struct
from msgspec.structs import asdict

PLAIN = frozenset({str, int, float, bool, type(None)})


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def fingerprint(value: object) -> str:
    """The order of dicts and sets does not count. An author's objects are for ``replay.inputs`` to read."""
    return digest(_canonical(value))


def as_uuid(value: object) -> str:
    """Some services take only a UUID for an idempotency key."""
    return str(UUID(fingerprint(value), version=4))


def _canonical(value: Any) -> str:
    if type(value) in PLAIN:
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_canonical, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(f'{_canonical(k)}:{_canonical(v)}' for k, v in value.items()))}}}"
    if isinstance(value, Set):
        return f"set({','.join(sorted(map(_canonical, value)))})"
    if isinstance(value, date | time):
        return f"time({value.isoformat()})"
    if isinstance(value, timedelta):
        return f"span({value.total_seconds()})"
    if isinstance(value, Enum | Struct):
        content = value.name if isinstance(value, Enum) else asdict(value)
        return f"{type(value).__qualname__}({_canonical(content)})"
    raise TypeError(f"{type(value).__qualname__} is not plain data.")
