"""The kinds of Airflow that the tests of ``tests/live`` run on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness import secrets, users
from harness.compose import ComposeStack
from harness.daemon import MySql
from harness.postgres import Postgres
from harness.stack import LOCAL, Part, Stack, environment
from harness.waiting import free_port

#: So that every test shows that nothing assumes the host's root.
_PATH = "/team/airflow/"


@dataclass(frozen=True)
class Platform:
    #: ``compose`` is what ``docker-compose.yaml`` says.
    base: Literal["sqlite", "postgres", "mysql", "compose"]
    #: Two schedulers, whose workers each have an API server of their own.
    doubled: bool = False
    triggerer: bool = True
    #: The versions of Python and Airflow, if they are not those of ``make test``.
    versions: tuple[str, str] | None = None

    def stack(self, home: Path, dags: Path, settings: Mapping[str, str]) -> Stack:
        if self.base == "compose":
            return ComposeStack(home, dags, {**settings, "AIRFLOW__CELERY__WORKER_CONCURRENCY": "6"})
        database = {"sqlite": None, "postgres": Postgres(), "mysql": MySql()}[self.base]
        env = {
            **environment(home, dags, database=database.url if database else None),
            **users.SETTINGS,
            **settings,
        }
        env["AIRFLOW__API__BASE_URL"] += _PATH
        # The tests' processes start at once, and each would make up a key of its own.
        env["AIRFLOW__CORE__FERNET_KEY"] = secrets.generate()["FERNET_KEY"]
        stack = Stack(env)
        stack.servers = [database] if database else []
        if self.base == "sqlite":
            # The others must outwait an API server that is waiting for itself: see `Client.request`.
            stack.parts["api-server"] = Part(LOCAL["api-server"], env)
            stack.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] += "?timeout=60"
        if not self.triggerer:
            del stack.parts["triggerer"]
        if self.doubled:
            port = free_port()
            second = {
                "AIRFLOW__API__PORT": str(port),
                "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}{_PATH}",
            }
            for name in ("api-server", "scheduler"):
                stack.parts[f"{name}-2"] = Part(LOCAL[name], {**env, **second})
        return stack


PLATFORMS = {
    "postgres": Platform("postgres"),
    "compose": Platform("compose"),
    "sqlite": Platform("sqlite"),
    "mysql": Platform("mysql"),
    "doubled": Platform("postgres", doubled=True),
    "no-triggerer": Platform("postgres", triggerer=False),
    "oldest": Platform("postgres", versions=("3.10", "3.3.1")),
    "newest": Platform("postgres", versions=("3.13", "3.4.1")),
}
