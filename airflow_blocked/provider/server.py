"""What runs inside Airflow's API server."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from airflow.listeners.listener import get_listener_manager
from airflow.sdk.module_loading import import_string
from fastapi import FastAPI

from airflow_blocked.core.event import BlockEvent
from airflow_blocked.ledger.metrics import Meter
from airflow_blocked.ledger.watchdog import Watchdog
from airflow_blocked.provider import database, listener, notifying, settings, stats
from airflow_blocked.web.app import create


def _tell_fallback(event: dict[str, Any]) -> str | None:
    """The name comes from the administrator's configuration, never from a command."""
    options = settings.read()
    try:
        notifier = import_string(options.fallback_notifier)
    except Exception as error:
        return f"[blocked] fallback_notifier cannot be imported: {error}"
    return notifying.send([notifier], BlockEvent.model_validate(event), {}, options.notify_timeout)[0]


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    for each in listener.for_this_process():
        get_listener_manager().add_listener(each)
    measure = Meter(stats.Stats()).report if stats.are_on() else None
    watchdog = Watchdog(database.begin, fallback=_tell_fallback, measure=measure)
    thread = threading.Thread(target=watchdog.run, name="blocked-watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watchdog.stop()
        await asyncio.to_thread(thread.join, 10)


app = create(_lifespan)
