"""Making values fit to store, and reading them back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from airflow_blocked.core import codec
from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.protocol import Sealed
from airflow_blocked.provider import redaction, storage

MAX_IN_LEDGER = 4 * 2**20
MAX_IN_STORAGE = 256 * 2**20
_LARGE = 64 * 2**10
_STORED = b'{"$":"stored","v":'


def pack(dag_id: str, value: object, what: str) -> bytes:
    """``what`` names the value in an error, as in "The result of step quote"."""
    try:
        data = codec.encode(value)
    except Unstorable as error:
        raise Unstorable(
            f"{what} cannot be stored: {error}. Use plain data, dataclasses or pydantic models."
        ) from None
    # Only the ledger encrypts.
    if len(data) <= _LARGE or (
        len(data) <= MAX_IN_LEDGER and storage.is_set() and redaction.holds_secret(data.decode())
    ):
        return data
    limit = MAX_IN_STORAGE if storage.is_set() else MAX_IN_LEDGER
    if len(data) > limit:
        fix = "Return" if storage.is_set() else "Set [blocked] result_storage, or return"
        raise Unstorable(
            f"{what} is {len(data):,} bytes, over the limit of {limit:,}. {fix} a reference to it."
        )
    return _STORED + msgspec.json.encode(storage.write(dag_id, data)) + b"}" if storage.is_set() else data


def unpack(data: bytes, what: str, reader: Callable[..., Any] | None = None) -> Any:
    """Classes are looked for first among the names that ``reader`` sees."""
    if data.startswith(_STORED):
        try:
            data = storage.read(msgspec.json.decode(data)["v"])
        except FileNotFoundError as error:
            raise Unstorable(f"{what} has been deleted from object storage: {error}") from None
    try:
        return codec.decode(data, _names_seen_by(reader) if b'"class":' in data else None)
    except (TypeError, ValueError) as error:
        raise Unstorable(f"{what} cannot be read back: {error}.") from None


def _names_seen_by(function: Any) -> dict[str, Any]:
    names = dict(getattr(function, "__globals__", {}))
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            if isinstance(kind := cell.cell_contents, type):
                names[kind.__name__] = kind
    return names


def sealed(text: str | bytes) -> Sealed:
    text = text if isinstance(text, str) else text.decode()
    # What is in bytes cannot be told from their encoding.
    return Sealed(text, secret='"$":"byte' in text or redaction.holds_secret(text))
