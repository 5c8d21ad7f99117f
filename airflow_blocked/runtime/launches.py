"""The launch of this process, for code that has no context to find it by."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_blocked.runtime.launch import Launch

_current: Launch | None = None


def current(context: Mapping[str, Any]) -> Launch | None:
    return _current if _current and _current.ti is context.get("ti") else None


def start(launch: Launch) -> Launch:
    global _current
    _current = launch
    return launch


def active() -> Launch | None:
    """The launch whose body is running, seen from any of its threads."""
    return _current if _current and _current.busy and _current.pid == os.getpid() else None


def require(feature: str) -> Launch:
    if launch := active():
        return launch
    raise RuntimeError(
        f"{feature} works only in the body of a guarded task, and in that task's own process. "
        "Use @task.blockable, blockable(...) or Plan.apply."
    )
