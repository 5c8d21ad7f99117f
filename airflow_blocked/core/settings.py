"""The administrator's settings."""

from __future__ import annotations

from datetime import timedelta

from msgspec import Struct


class Settings(Struct, frozen=True):
    """The ``[blocked]`` section of Airflow's configuration."""

    min_park: timedelta
    stall_after: timedelta
    skip_time: bool
    test_max_blocked: timedelta
    test_max_rechecks: int
    listener: bool
    notify_timeout: timedelta
    fallback_notifier: str
    fallback_after: timedelta
    base_url: str
