"""Reading the ``[blocked]`` section."""

from __future__ import annotations

from datetime import timedelta

from airflow.configuration import conf

from airflow_blocked.core import values
from airflow_blocked.core.settings import Settings
from airflow_blocked.provider.info import OPTIONS


def _text(option: str) -> str:
    return str(conf.get("blocked", option, fallback=OPTIONS[option][1])).strip()


def _duration(option: str) -> timedelta:
    return values.duration(f"[blocked] {option}", _text(option), allow_zero=True)


def _flag(option: str) -> bool:
    return conf.getboolean("blocked", option, fallback=OPTIONS[option][1])


def read() -> Settings:
    return Settings(
        min_park=_duration("min_park"),
        stall_after=_duration("stall_after"),
        listener=_flag("listener"),
        notify_timeout=_duration("notify_timeout"),
        fallback_notifier=_text("fallback_notifier"),
        fallback_after=_duration("fallback_after"),
        base_url=conf.get("api", "base_url", fallback="") or f"http://localhost:{conf.get('api', 'port')}",
        skip_time=_flag("skip_time"),
        test_max_blocked=_duration("test_max_blocked"),
        test_max_rechecks=conf.getint(
            "blocked", "test_max_rechecks", fallback=OPTIONS["test_max_rechecks"][1]
        ),
    )
