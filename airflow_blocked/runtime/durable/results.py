"""Making values fit to store, and reading them back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from airflow_blocked.core import codec
from airflow_blocked.core.codec import Unstorable
from airflow_blocked.provider import storage

MAX_IN_LEDGER = 4 * 2**20
MAX_IN_STORAGE = 256 * 2**20
_LARGE = 64 * 2**10
_STORED = b'{"$":"stored","v":'


def pack(dag_id: str, value: object, what: str, *, stays: bool = False) -> bytes:
    """
    :param what: Names the value in an error, as in "The result of step quote".
    :param stays: Keep it in the ledger if it fits, as the next value is to replace it.
    """
    try:
        data = codec.encode(value)
    except Unstorable as error:
        raise Unstorable(
            f"{what} cannot be stored: {error}. Use plain data, dataclasses or pydantic models."
        ) from None
    if len(data) <= (MAX_IN_LEDGER if stays else _LARGE):
        return data
    limit = MAX_IN_STORAGE if storage.is_set() else MAX_IN_LEDGER
    if len(data) > limit:
        fix = "Return" if storage.is_set() else "Set [blocked] result_storage, or return"
        raise Unstorable(
            f"{what} is {len(data):,} bytes, over the limit of {limit:,}. {fix} a reference to it."
        )
    if not storage.is_set():
        return data
    uri, key = storage.write(dag_id, data)
    return msgspec.json.encode({"$": "stored", "v": uri, "key": key})


def unpack(data: bytes, what: str, reader: Callable[..., Any] | None = None) -> Any:
    """Classes are looked for first among the names that ``reader`` sees."""
    if data.startswith(_STORED):
        try:
            reference = msgspec.json.decode(data)
            data = storage.read(reference["v"], reference.get("key"))
        except FileNotFoundError as error:
            raise Unstorable(f"{what} has been deleted from object storage: {error}") from None
    try:
        return codec.decode(data, names_seen_by(reader) if b'"class":' in data else None)
    except (TypeError, ValueError) as error:
        raise Unstorable(f"{what} cannot be read back: {error}.") from None


def names_seen_by(function: Any) -> dict[str, Any]:
    names = dict(getattr(function, "__globals__", {}))
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            if isinstance(kind := cell.cell_contents, type):
                names[kind.__name__] = kind
    return names
