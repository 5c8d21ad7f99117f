"""The services of ``docker-compose.yaml`` as processes on loopback, with its commands and settings."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness import secrets
from harness.daemon import Redis, program
from harness.postgres import Postgres
from harness.stack import LOCAL, PASSWORD, Part, Stack, environment
from harness.waiting import until

FILE = Path(__file__).parent.parent / "docker-compose.yaml"
_PARSE_INTERVAL = "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL"
#: Each with its service.
_CONTAINERS = {**{name: name for name in LOCAL}, "worker-1": "worker", "worker-2": "worker"}


def services(variables: Mapping[str, str]) -> dict[str, Any]:
    """As Compose itself reads them, after it has checked the file."""
    command = [program("docker-compose"), "--file", str(FILE), "--env-file", os.devnull, "config"]
    done = subprocess.run(
        [*command, "--format", "json"], env={"PATH": os.defpath, **variables}, capture_output=True, text=True
    )
    if done.returncode:
        raise ValueError(done.stderr)
    return dict(json.loads(done.stdout.replace("$$", "$"))["services"])


class ComposeStack(Stack):
    """PostgreSQL and Redis are this machine's. The caller plays the vendor."""

    def __init__(self, home: Path, dags: Path, settings: Mapping[str, str]) -> None:
        self.postgres, self.redis = Postgres(), Redis()
        self._services = services({**secrets.generate(), "ADMIN_PASSWORD": PASSWORD})
        self._here = environment(home, dags)
        self._settings = settings
        parts = {name: Part(self._command(name), self._env(name)) for name in _CONTAINERS}
        super().__init__({**self._env("api-server"), "AIRFLOW_HOME": str(home)}, parts)
        self.servers = [self.postgres, self.redis]

    def _service(self, container: str) -> Any:
        """With this machine's addresses in place of the containers'."""
        here, text = self._here, json.dumps(self._services[_CONTAINERS.get(container, container)])
        for there, place in {
            "postgres:5432": f"127.0.0.1:{self.postgres.port}",
            "redis:6379": f"127.0.0.1:{self.redis.port}",
            "http://api-server:8080": here["AIRFLOW__API__BASE_URL"],
            "http://localhost:8080": here["AIRFLOW__API__BASE_URL"],
            "/opt/airflow/dags": here["AIRFLOW__CORE__DAGS_FOLDER"],
            "/opt/airflow/logs": f"{here['AIRFLOW_HOME']}/logs",
            "$(hostname)": container,
        }.items():
            text = text.replace(there, place)
        return json.loads(text)

    def _env(self, container: str) -> dict[str, str]:
        env = self._service(container)["environment"]
        del env["AIRFLOW_CONN_VENDOR"]
        kept = {
            name: self._here[name]
            for name in ("PATH", "NO_PROXY", "AIRFLOW__API__HOST", "AIRFLOW__API__PORT", _PARSE_INTERVAL)
        }
        # It shares no airflow.cfg, and so no key that the file does not give it.
        return {**env, **kept, **self._settings, "AIRFLOW_HOME": f"{self._here['AIRFLOW_HOME']}/{container}"}

    def _command(self, container: str) -> list[str]:
        command: list[str] = self._service(container)["command"]
        if container.startswith("worker"):
            command += ["--celery-hostname", container]
        # A log server would bind every interface.
        return command if container in ("api-server", "dag-processor") else [*command, "--skip-serve-logs"]

    def _passes_check(self, container: str) -> bool:
        kind, *test = self._service(container)["healthcheck"]["test"]
        command = ["sh", "-c", *test] if kind == "CMD-SHELL" else test
        return self.run(command, self._env(container), check=False).returncode == 0

    def migrate(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        self.run(self._service("migrate")["command"], self._env("migrate"))

    def start(self, parts: Sequence[str] | None = None) -> None:
        super().start(parts)
        for container in parts or self.parts:
            until(partial(self._passes_check, container), f"the health check of {container}")
