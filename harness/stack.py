"""Airflow's processes, on loopback, with a home of their own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from harness.users import USERS
from harness.waiting import free_port, until

PARTS = {
    "api-server": ["api-server"],
    "scheduler": ["scheduler", "--skip-serve-logs"],
    "dag-processor": ["dag-processor"],
    "triggerer": ["triggerer", "--skip-serve-logs"],
    "worker": ["celery", "worker", "--skip-serve-logs", "--without-mingle", "--without-gossip"],
}
LOCAL = ("api-server", "scheduler", "dag-processor", "triggerer")
PASSWORD = "admin"


def environment(
    home: Path, dags: Path, *, database: str | None = None, port: int | None = None
) -> dict[str, str]:
    """Airflow's defaults, but for addresses and for what a small machine needs."""
    port = port or free_port()
    settings = {
        "API__HOST": "127.0.0.1",
        "API__PORT": str(port),
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        "CORE__DAGS_FOLDER": str(dags),
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__PARALLELISM": "8",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "DATABASE__SQL_ALCHEMY_CONN": database or f"sqlite:///{home / 'airflow.db'}",
    }
    return {
        "AIRFLOW_HOME": str(home),
        "NO_PROXY": "127.0.0.1",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        **{f"AIRFLOW__{name}": value for name, value in settings.items()},
    }


class Stack:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        self.home = Path(env["AIRFLOW_HOME"])
        self.url = env["AIRFLOW__API__BASE_URL"].rstrip("/")
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def _environ(self) -> dict[str, str]:
        # With no cached bytecode, every process would compile Airflow anew.
        dropped = ("AIRFLOW", "PYTHONDONTWRITEBYTECODE")
        return {**{k: v for k, v in os.environ.items() if not k.startswith(dropped)}, **self.env}

    def airflow(self, *arguments: str, check: bool = True, **env: str) -> subprocess.CompletedProcess[str]:
        command = ["airflow", *arguments]
        done = subprocess.run(
            command, env={**self._environ(), **env}, capture_output=True, text=True, timeout=900
        )
        if check and done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
        return done

    def migrate(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        passwords = self.home / "passwords.json"
        if not passwords.exists():
            passwords.write_text(json.dumps(dict.fromkeys(USERS, PASSWORD)))
        self.airflow("db", "migrate")

    def start(self, parts: Sequence[str] = LOCAL) -> None:
        for part in parts:
            with open(self.home / f"{part}.log", "ab") as log:
                command = ["airflow", *PARTS[part]]
                self._processes[part] = subprocess.Popen(
                    command,
                    env=self._environ(),
                    stdout=log,
                    stderr=log,
                    cwd=self.home,
                    start_new_session=True,
                )
        if "api-server" in self._processes:
            until(lambda: self._healthy(parts), f"Airflow to start; see the logs in {self.home}")

    def _healthy(self, parts: Sequence[str]) -> bool:
        for part, process in self._processes.items():
            if process.poll() is not None:
                raise RuntimeError(
                    f"The {part} has stopped:\n{(self.home / f'{part}.log').read_text()[-4000:]}"
                )
        try:
            health = httpx.get(f"{self.url}/api/v2/monitor/health", timeout=30, trust_env=False).json()
        except httpx.TransportError:
            return False
        names = {part.replace("-", "_") for part in parts}
        return all(health[name]["status"] == "healthy" for name in names & health.keys())

    def stop(self, parts: Sequence[str] | None = None, *, kill: bool = False) -> None:
        """End these processes and all that they have started."""
        family = []
        for part in list(self._processes) if parts is None else parts:
            process = self._processes.pop(part)
            with suppress(psutil.NoSuchProcess):
                family += [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        for survivor in psutil.wait_procs(family, timeout=0 if kill else 15)[1]:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
        psutil.wait_procs(family, timeout=1)
