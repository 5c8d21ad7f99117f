"""Google's ``RetryInfo`` hint, in each form that it reaches a client."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from airflow_blocked.classify.hints import bounded, duration_seconds
from airflow_blocked.classify.introspection import dig


def delay_in_details(details: Iterable[object]) -> timedelta | None:
    """From an error's details: JSON over REST, or protobuf messages."""
    for detail in details:
        if text := dig(detail, "retryDelay"):
            return bounded(duration_seconds(str(text)))
        if delay := dig(detail, "retry_delay"):
            return bounded(delay.seconds + delay.nanos / 1e9)
    return None


def delay_in_trailer(status: bytes) -> timedelta | None:
    """From a serialized ``google.rpc.Status``, read by hand because protobuf may not be installed."""
    with suppress(LookupError, OverflowError, TypeError):
        for number, value in _fields(status):
            detail = dict(_fields(value)) if number == 3 else {}  # Any: 1 is the type, 2 the message.
            if detail.get(1) == b"type.googleapis.com/google.rpc.RetryInfo":
                delay = dict(_fields(dict(_fields(detail[2]))[1]))  # Duration: 1 is seconds, 2 nanoseconds.
                return bounded(delay.get(1, 0) + delay.get(2, 0) / 1e9)
    return None


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """These messages hold only integers (wire type 0) and byte strings."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        value = _varint(stream)
        yield number, stream.read(value) if wire_type else value


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value - 2**64 if value >= 2**63 else value
