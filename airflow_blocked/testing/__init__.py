"""Running a Dag on a virtual clock, with scripted outages, answers and crashes."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_blocked.provider.sandbox.api import NotSimulated
    from airflow_blocked.testing.faults import Crash, Outage
    from airflow_blocked.testing.people import Approve, Cancel, Reject, Resume, Settle, Signal
    from airflow_blocked.testing.result import Simulation
    from airflow_blocked.testing.simulation import simulate

__all__ = [
    "Approve",
    "Cancel",
    "Crash",
    "NotSimulated",
    "Outage",
    "Reject",
    "Resume",
    "Settle",
    "Signal",
    "Simulation",
    "simulate",
]

# Lazy, because pytest imports this package in every session, for its fixture.
_HOMES = {
    "NotSimulated": "provider.sandbox.api",
    "Simulation": "testing.result",
    "simulate": "testing.simulation",
    **dict.fromkeys(("Crash", "Outage"), "testing.faults"),
    **dict.fromkeys(("Approve", "Cancel", "Reject", "Resume", "Settle", "Signal"), "testing.people"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"airflow_blocked.{_HOMES[name]}"), name)
