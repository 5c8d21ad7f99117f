"""What runs inside Airflow's API server."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from airflow.listeners.listener import get_listener_manager
from fastapi import FastAPI

from airflow_blocked.ledger.watchdog import Watchdog
from airflow_blocked.provider import database, listener


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    for each in listener.for_this_process():
        get_listener_manager().add_listener(each)
    watchdog = Watchdog(database.begin)
    thread = threading.Thread(target=watchdog.run, name="blocked-watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watchdog.stop()
        await asyncio.to_thread(thread.join, 10)


app = FastAPI(title="Blocked", lifespan=_lifespan, openapi_url=None)
