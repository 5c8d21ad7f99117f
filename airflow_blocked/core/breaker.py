"""What tasks have learned of a dependency, and whom it admits."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from airflow_blocked.core import pacing
from airflow_blocked.core.rules import Limits


class Health(Struct, frozen=True, omit_defaults=True):
    #: Outage errors in a row, and when the first came.
    failures: int = 0
    failing_since: datetime | None = None
    #: Set while the breaker is open: when the next canary may go.
    canary_at: datetime | None = None
    cool_until: datetime | None = None
    served_at: datetime | None = None
    #: The earliest next start that the rate allows, and the first that is promised to nobody.
    next_start: datetime | None = None
    next_turn: datetime | None = None
    #: Starts since it last asked for a pause, and how many it had let through before that one.
    starts: int = 0
    allowance: int = 0

    @property
    def is_open(self) -> bool:
        return self.canary_at is not None

    def cooling(self, now: datetime) -> datetime | None:
        return self.cool_until if self.cool_until and self.cool_until > now else None

    def recheck(self, limits: Limits, now: datetime) -> timedelta:
        return pacing.recheck(now - (self.failing_since or now), limits.recheck)


Obstacle = Literal["cooling", "open", "full", "rate"]


def obstacle(health: Health, limits: Limits, now: datetime, *, holders: int, forced: bool) -> Obstacle | None:
    """What keeps a task from starting now. A forced one passes the breaker, but not the author's limits."""
    if not forced:
        if health.cooling(now):
            return "cooling"
        if health.canary_at and now < health.canary_at:
            return "open"
    if limits.concurrency and holders >= limits.concurrency:
        return "full"
    if limits.interval and health.next_start and now + pacing.RATE_LEAD < health.next_start:
        return "rate"
    return None


def earliest_start(health: Health, limits: Limits, now: datetime) -> datetime:
    return max(health.next_start or now, now) if limits.interval else now


def admitted(health: Health, limits: Limits, start: datetime) -> Health:
    health = replace(
        health,
        canary_at=start + health.recheck(limits, start) if health.is_open else None,
        next_start=start + limits.interval if limits.interval else None,
        starts=health.starts + 1,
    )
    # The next refusal is likely to come about here. If starts go singly, only one of them meets it.
    if health.allowance and 0 < health.starts - health.allowance <= pacing.WARY_STARTS:
        return cooled(health, start + pacing.WARY_GAP)
    return health


def book_turn(health: Health, interval: timedelta, now: datetime) -> tuple[Health, datetime]:
    """A place in the queue for the rate, so that those who wait do not all come back at once."""
    turn = max(health.next_start or now, health.next_turn or now, now)
    return replace(health, next_turn=turn + interval), turn


def failed(health: Health, limits: Limits, now: datetime) -> Health:
    health = replace(health, failures=health.failures + 1, failing_since=health.failing_since or now)
    if health.is_open or health.failures >= limits.threshold:
        return replace(health, canary_at=max(now + health.recheck(limits, now), health.canary_at or now))
    return health


def cooled(health: Health, until: datetime) -> Health:
    return replace(health, cool_until=max(until, health.cool_until or until))


def throttled(health: Health) -> Health:
    """A start has met a rate limit. With none since the last that did, both were of the same burst."""
    return replace(health, starts=0, allowance=max((health.starts or health.allowance) - 1, 0))


def closed(health: Health) -> Health:
    return replace(health, failures=0, failing_since=None, canary_at=None)


def served(health: Health, started_at: datetime, now: datetime) -> Health:
    """A task that started at ``started_at`` has succeeded."""
    if health.failing_since and started_at < health.failing_since - pacing.MIN_RECHECK:
        # A long task may have made its calls before the outage began.
        return health
    return replace(closed(health), served_at=now)


def clears_of_blame(health: Health, first_error_at: datetime | None) -> bool:
    """Whether the dependency has served others since a task's first outage error, and is up."""
    if health.is_open or not health.served_at or not first_error_at:
        return False
    return health.served_at > first_error_at
