"""How long a server asked us to wait."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime

from airflow_blocked.core.verdict import MAX_RETRY_HINT

_MILLISECOND_HEADERS = ("retry-after-ms", "x-ms-retry-after-ms", "grpc-retry-pushback-ms")
_WINDOW_PREFIXES = ("x-ratelimit", "x-rate-limit", "ratelimit")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d{1,30}(?:\.\d+)?)(ms|s|m|h|d)")
# As a wait this is 31 years, and as an epoch time it is in 2001, so the two cannot be confused.
_FIRST_EPOCH = 1e9


def retry_hint(headers: Mapping[str, str], now: datetime, *, rate_limited: bool) -> timedelta | None:
    """The first usable hint in ``headers``, whose names are in lower case."""
    return next(filter(None, map(bounded, _waits(headers, now, rate_limited))), None)


def bounded(seconds: float) -> timedelta | None:
    """A wait above zero and at most ``MAX_RETRY_HINT``, or None. NaN stands for "unreadable"."""
    if not seconds > 0:
        return None
    return timedelta(seconds=min(seconds, MAX_RETRY_HINT.total_seconds())) or None


def duration_seconds(text: str) -> float:
    """Read ``"20"``, ``"1.5s"`` or ``"6m0s"``."""
    if not text or _DURATION_PART.sub("", text):
        return _number(text)
    return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))


def window_is_spent(headers: Mapping[str, str]) -> bool:
    return any(headers.get(f"{prefix}-remaining") == "0" for prefix in _WINDOW_PREFIXES)


def _waits(headers: Mapping[str, str], now: datetime, rate_limited: bool) -> Iterator[float]:
    for name in _MILLISECOND_HEADERS:
        yield _number(headers.get(name, "")) / 1000
    yield _seconds_or_date(headers.get("retry-after", ""), now)
    # Reset times come with every reply, and matter only for the limit that was hit.
    if not rate_limited:
        return
    for prefix in _WINDOW_PREFIXES:
        if not _number(headers.get(f"{prefix}-remaining", "")) > 0:
            yield _until_reset(headers.get(f"{prefix}-reset", ""), now)
    # OpenAI counts requests and tokens apart. A call can need more tokens than are left, but one request.
    requests, tokens = (
        _until_reset(headers.get(f"x-ratelimit-reset-{limit}", ""), now) for limit in ("requests", "tokens")
    )
    if _number(headers.get("x-ratelimit-remaining-requests", "")) > 0:
        yield tokens
    elif _number(headers.get("x-ratelimit-remaining-tokens", "")) > 0:
        yield from (requests, tokens)
    else:
        yield max((wait for wait in (requests, tokens) if wait > 0), default=math.nan)


def _until_reset(text: str, now: datetime) -> float:
    number = _number(text)
    if number >= _FIRST_EPOCH:
        return (number / 1000 if number >= _FIRST_EPOCH * 1000 else number) - now.timestamp()
    return _seconds_or_date(text, now)


def _seconds_or_date(text: str, now: datetime) -> float:
    seconds = duration_seconds(text)
    if not math.isnan(seconds):
        return seconds
    for parse in (parsedate_to_datetime, _iso_datetime):
        with suppress(ValueError, OverflowError, IndexError):
            moment = parse(text)
            return (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - now).total_seconds()
    return math.nan


def _iso_datetime(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))  # Python 3.10 cannot read the Z.


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
