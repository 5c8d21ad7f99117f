"""The Airflow plugin. Every process loads it, each task's too, so it imports nothing until asked."""

from __future__ import annotations

import multiprocessing
import sys
from importlib import import_module
from typing import Any

from airflow.plugins_manager import AirflowPlugin

_RUN = "dag_id={DAG_ID}&run_id={RUN_ID}"


def _view(destination: str, route: str, page: str, **more: Any) -> dict[str, Any]:
    # With no leading slash, the addresses keep the path of `[api] base_url`.
    where = {"destination": destination, "url_route": route, "href": f"blocked/{page}"}
    return {"name": "Blocked", "icon": "blocked/static/icon.svg", **where, **more}


def _is_scheduler() -> bool:
    return "airflow.cli.commands.scheduler_command" in sys.modules and not multiprocessing.parent_process()


class BlockedPlugin(AirflowPlugin):
    name = "airflow_blocked"
    external_views = [  # noqa: RUF012 - Airflow declares it so.
        _view("nav", "blocked", "", nav_top_level=True),
        _view("dag", "blocked-dag", "dag?dag_id={DAG_ID}"),
        _view("dag_run", "blocked-run", f"run?{_RUN}"),
        _view("task_instance", "blocked-task", f"task?{_RUN}&task_id={{TASK_ID}}&map_index={{MAP_INDEX}}"),
    ]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        if _is_scheduler():
            # LocalExecutor's tasks are forks of it, and so find these imported.
            for module in ("operators.decorator", "operators.plan", "runtime.parking", "classify"):
                import_module(f"airflow_blocked.{module}")

    @property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        from airflow_blocked.provider.server import app

        return [{"app": app, "url_prefix": "/blocked", "name": "Blocked"}]

    @property
    def listeners(self) -> list[Any]:  # type: ignore[override]
        # While any listener is registered, a Dag with `end_from_trigger=True` fails to import. So ours
        # is only in the scheduler itself, which parses none, and in the API server.
        if not _is_scheduler():
            return []
        from airflow_blocked.provider import listener

        return listener.for_this_process()
