"""The Airflow plugin. Every process loads it, each task's too, so it imports nothing until asked."""

from __future__ import annotations

import multiprocessing
import sys
from typing import Any

from airflow.plugins_manager import AirflowPlugin


class BlockedPlugin(AirflowPlugin):
    name = "airflow_blocked"

    @property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        from airflow_blocked.provider.server import app

        return [{"app": app, "url_prefix": "/blocked", "name": "Blocked"}]

    @property
    def listeners(self) -> list[Any]:  # type: ignore[override]
        # While any listener is registered, a Dag with `end_from_trigger=True` fails to import. So ours
        # is only in the scheduler itself, which parses none, and in the API server.
        if "airflow.cli.commands.scheduler_command" not in sys.modules or multiprocessing.parent_process():
            return []
        from airflow_blocked.provider import listener

        return listener.for_this_process()
