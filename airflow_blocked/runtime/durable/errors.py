"""A call's error as its outcome."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Raw

from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.errors import Blocked, Waiting, find_blocked
from airflow_blocked.core.replay.journal import Outcome
from airflow_blocked.provider.channel import LedgerRefused
from airflow_blocked.runtime.diagnosis import outcome_of
from airflow_blocked.runtime.durable import results

MAX_CHAIN = 100


def is_outcome(error: BaseException) -> bool:
    """Whether the body may catch it and move on. Our own waits, and Airflow's signals, are no outcomes."""
    is_ours = isinstance(error, LedgerRefused | Unstorable) or isinstance(find_blocked(error), Waiting)
    return isinstance(error, Exception | Blocked) and not is_ours and outcome_of(error) is None


@contextmanager
def alone(error: BaseException, being_handled: BaseException | None) -> Iterator[None]:
    """Without the error in whose ``except`` block the call was made, which says nothing about this call."""
    links: list[BaseException] = []
    link: BaseException | None = error
    while being_handled and link and len(links) < MAX_CHAIN:
        links.append(link)
        link = None if link.__context__ is being_handled else link.__context__
    cut = links[-1] if links and links[-1].__context__ is being_handled else None
    if cut:
        cut.__context__ = None
    try:
        yield
    finally:
        if cut:
            cut.__context__ = being_handled


def pack(error: BaseException) -> Raw:
    from airflow_blocked.core import error_codec  # A healthy task never pays for this import.

    return Raw(error_codec.encode(error))


def unpack(outcome: Outcome, reader: Any) -> BaseException:
    from airflow_blocked.core import error_codec

    return error_codec.decode(bytes(outcome.value), results.names_seen_by(reader))
