"""Airflow's metrics client."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

# The copy that the API server sets up. The Task SDK's is another module, which it leaves unset.
from airflow._shared.observability.metrics import stats
from airflow.configuration import conf


def _any_on(*options: str) -> bool:
    return any(conf.getboolean("metrics", option) for option in options)


def are_on() -> bool:
    return _any_on("statsd_on", "statsd_datadog_enabled", "otel_on")


def _named(name: str, tags: Mapping[str, str]) -> tuple[str, dict[str, Any] | None]:
    """Plain StatsD drops tags, so there they go in the name."""
    safe = {tag: stats.normalize_name_for_stats(value, log_warning=False) for tag, value in tags.items()}
    if _any_on("statsd_datadog_enabled", "statsd_influxdb_enabled", "otel_on"):
        return name, safe
    return ".".join([name, *safe.values()]), None


class Stats:
    def gauge(self, name: str, value: float, tags: Mapping[str, str]) -> None:
        name, kept = _named(name, tags)
        stats.gauge(name, value, tags=kept)

    def timing(self, name: str, value: timedelta, tags: Mapping[str, str]) -> None:
        name, kept = _named(name, tags)
        stats.timing(name, value, tags=kept)
