"""A health check over HTTP."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_blocked.core import values
from airflow_blocked.core.values import Duration


class HttpHealthTrigger(BaseTrigger):
    """
    Fires when a GET through an HTTP Connection succeeds.

    It waits out refused connections, timeouts, 408, 429 and 5xx. Any other error ends it, because
    waiting would not mend a wrong path and must not hammer a login.

    :param conn_id: The Connection, read as Airflow's ``HttpHook`` reads it.
    :param endpoint: The path to ask for.
    :param interval: The time between two requests.
    :param timeout: How long one request may take.
    """

    def __init__(
        self, conn_id: str, endpoint: str = "", interval: Duration = "10s", timeout: Duration = "10s"
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = values.name("conn_id", conn_id)
        self.endpoint = endpoint
        self.interval = values.duration("interval", interval).total_seconds()
        self.timeout = values.duration("timeout", timeout).total_seconds()

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("conn_id", "endpoint", "interval", "timeout")
        return f"{__name__}.HttpHealthTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not await asyncio.to_thread(self._is_healthy):
            await asyncio.sleep(self.interval)
        yield TriggerEvent({"status": "success"})

    def _is_healthy(self) -> bool:
        import requests
        from airflow.providers.http.hooks.http import HttpHook

        hook = HttpHook(method="GET", http_conn_id=self.conn_id)
        try:
            response = hook.run(
                self.endpoint, extra_options={"check_response": False, "timeout": self.timeout}
            )
        except (requests.ConnectionError, requests.Timeout):
            return False
        if response.status_code >= 500 or response.status_code in (408, 429):
            return False
        response.raise_for_status()
        return True
