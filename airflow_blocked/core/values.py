"""Reading the settings that authors type. Each error names the value and the fix."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any, TypeVar

T = TypeVar("T")

Duration = timedelta | float | str

MAX_DURATION = timedelta(days=3650)
MAX_NAME = 200

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"\d{1,20}(?:\.\d{1,20})?"
_PART = re.compile(rf"({_NUMBER})\s*(ms|[smhdw])\s*")
_RATE = re.compile(rf"({_NUMBER})\s*/\s*({_NUMBER})?\s*(s|sec|second|m|min|minute|h|hour|d|day)")


def _seconds(value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and (text := value.strip()):
        if re.fullmatch(_NUMBER, text):
            return float(text)
        if not _PART.sub("", text):
            return sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(text))
    return math.nan


def duration(setting: str, value: Duration, *, allow_zero: bool = False) -> timedelta:
    seconds = _seconds(value)
    if seconds != seconds:
        raise ValueError(
            f"{setting}={value!r} is not a duration. "
            "Give a timedelta, seconds, or text such as '90s', '5m', '1h30m' or '2d'."
        )
    if seconds < 0 or (seconds < 1e-6 and not allow_zero):
        raise ValueError(f"{setting}={value!r} must be {'zero or more' if allow_zero else 'above zero'}.")
    if seconds > MAX_DURATION.total_seconds():
        raise ValueError(f"{setting}={value!r} is too long. The limit is {MAX_DURATION.days} days.")
    return timedelta(seconds=seconds)


def optional_duration(setting: str, value: Duration | None) -> timedelta | None:
    return None if value is None else duration(setting, value)


def interval_of_rate(setting: str, value: str) -> timedelta:
    """The time between two starts at a rate such as ``"5/s"``."""
    match = _RATE.fullmatch(value.strip()) if isinstance(value, str) else None
    seconds = 0.0
    if match and float(match[1]):
        seconds = float(match[2] or 1) * _UNITS[match[3][0]] / float(match[1])
    if not 1e-6 <= seconds <= MAX_DURATION.total_seconds():
        raise ValueError(
            f"{setting}={value!r} is not a rate. Give a count above zero and a period, "
            "such as '5/s', '100/m' or '3/10s'."
        )
    return timedelta(seconds=seconds)


def count(setting: str, value: int, *, least: int, most: int = 1_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{setting}={value!r} must be a whole number from {least} to {most:,}.")
    return value


def number(setting: str, value: float, *, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise ValueError(f"{setting}={value!r} must be a number from {least:g} to {most:g}.")
    return value


def choice(setting: str, value: T, *choices: T) -> T:
    if value not in choices:
        raise ValueError(f"{setting}={value!r} must be one of: {', '.join(map(repr, choices))}.")
    return value


def name(setting: str, value: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > MAX_NAME or not value.isprintable():
        raise ValueError(f"{setting}={value!r} must be printable text of 1 to {MAX_NAME} characters.")
    return value


def instance(setting: str, value: T | None, kind: type) -> T | None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{setting}={value!r} must be given as {kind.__name__}(...).")
    return value


def function(setting: str, value: T | None) -> T | None:
    if value is not None and not callable(value):
        raise TypeError(f"{setting}={value!r} must be a function. Pass it without calling it.")
    return value


def several(value: object) -> tuple[Any, ...]:
    """One value or many, as a tuple."""
    if value is None:
        return ()
    if isinstance(value, Iterable) and not isinstance(value, str | type):
        return tuple(value)
    return (value,)


def amounts(setting: str, given: Mapping[str, float | Decimal]) -> dict[str, Decimal]:
    """Sums of money, tokens or the like, by name. Decimal, so that ten cents ten times is a dollar."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{setting}={given!r} must map names to amounts, such as {{'usd': 5}}.")
    result = {}
    for unit, amount in given.items():
        is_number = isinstance(amount, int | float | Decimal) and not isinstance(amount, bool)
        exact = Decimal(str(amount)) if is_number else Decimal("nan")
        if not exact.is_finite() or not 0 <= exact <= 10**18:
            raise ValueError(f"{setting}: {unit}={amount!r} must be a number, zero or more.")
        result[name(setting, unit)] = exact
    return result


def added(first: Mapping[str, Decimal] | None, second: Mapping[str, Decimal]) -> dict[str, Decimal]:
    first = first or {}
    return {**first, **{unit: first.get(unit, 0) + amount for unit, amount in second.items()}}
