"""A poking sensor starts its timeout whenever ``execute`` is called, which a block would do without end."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_blocked.core.errors import Blocked
from airflow_blocked.provider import tasks

_POKED_KEY = "blocked_poked"


@contextmanager
def one_timeout(task: Any, context: Any) -> Iterator[None]:
    """Leave the sensor what earlier runs in this try have left of its timeout. A retry has all of it."""
    if not tasks.pokes_in_worker(task):
        yield
        return
    store, try_number = context["task_state_store"], context["ti"].try_number
    in_try, seconds = store.get(_POKED_KEY) or (None, 0)
    poked = seconds if in_try == try_number else 0
    timeout, started = task.timeout, time.monotonic()
    task.timeout = max(timeout - poked, 0)
    try:
        yield
    except (Exception, Blocked):
        store.set(_POKED_KEY, [try_number, poked + time.monotonic() - started])
        raise
    finally:
        task.timeout = timeout
