"""Airflow's processes, on loopback, with a home of their own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import httpx
import psutil

from harness.users import USERS
from harness.waiting import free_port, until

LOCAL = {
    "api-server": ["airflow", "api-server"],
    "scheduler": ["airflow", "scheduler", "--skip-serve-logs"],
    "dag-processor": ["airflow", "dag-processor"],
    "triggerer": ["airflow", "triggerer", "--skip-serve-logs"],
}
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


class Part(NamedTuple):
    command: Sequence[str]
    env: Mapping[str, str]


class Server(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


def _environ(env: Mapping[str, str]) -> dict[str, str]:
    # With no cached bytecode, every process would compile Airflow anew.
    dropped = ("AIRFLOW", "PYTHONDONTWRITEBYTECODE")
    return {**{k: v for k, v in os.environ.items() if not k.startswith(dropped)}, **env}


class Stack:
    def __init__(self, env: Mapping[str, str], parts: Mapping[str, Part] | None = None) -> None:
        self.env = dict(env)
        self.parts = dict(parts or {name: Part(command, self.env) for name, command in LOCAL.items()})
        #: What it needs beside Airflow's own processes.
        self.servers: list[Server] = []
        self.home = Path(env["AIRFLOW_HOME"])
        self.url = env["AIRFLOW__API__BASE_URL"].rstrip("/")
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            for server in self.servers:
                cleanup.callback(server.stop)
                server.start()
            cleanup.callback(self.stop, kill=True)
            self.migrate()
            self.start()
            yield

    def run(
        self, command: Sequence[str], env: Mapping[str, str], *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(command, env=_environ(env), capture_output=True, text=True, timeout=900)
        if check and done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
        return done

    def airflow(self, *arguments: str, check: bool = True, **env: str) -> subprocess.CompletedProcess[str]:
        return self.run(["airflow", *arguments], {**self.env, **env}, check=check)

    def migrate(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        passwords = self.home / "passwords.json"
        if not passwords.exists():
            passwords.write_text(json.dumps(dict.fromkeys(USERS, PASSWORD)))
        self.airflow("db", "migrate")

    def spawn(self, name: str) -> None:
        command, env = self.parts[name]
        with open(self.home / f"{name}.log", "ab") as log:
            self.processes[name] = subprocess.Popen(
                command, env=_environ(env), stdout=log, stderr=log, cwd=self.home, start_new_session=True
            )

    def start(self, parts: Sequence[str] | None = None) -> None:
        names = list(parts or self.parts)
        for name in names:
            self.spawn(name)
        for name in self.processes:
            if name.startswith("api-server"):
                url = self.parts[name].env["AIRFLOW__API__BASE_URL"].rstrip("/")
                until(partial(self._healthy, url, names), f"Airflow to start; see the logs in {self.home}")
                # Its first request builds its routes. On a busy machine a task would not wait that long.
                httpx.get(f"{url}/execution/health", timeout=300, trust_env=False)

    def _healthy(self, url: str, parts: Sequence[str]) -> bool:
        for part, process in self.processes.items():
            if process.poll() is not None:
                raise RuntimeError(
                    f"The {part} has stopped:\n{(self.home / f'{part}.log').read_text()[-4000:]}"
                )
        try:
            health = httpx.get(f"{url}/api/v2/monitor/health", timeout=30, trust_env=False).json()
        except httpx.TransportError:
            return False
        names = {part.replace("-", "_") for part in parts}
        return all(health[name]["status"] == "healthy" for name in names & health.keys())

    def stop(self, parts: Sequence[str] | None = None, *, kill: bool = False) -> None:
        """End these processes and all that they have started."""
        family = []
        for part in list(self.processes) if parts is None else parts:
            process = self.processes.pop(part)
            with suppress(psutil.NoSuchProcess):
                family += [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        for survivor in psutil.wait_procs(family, timeout=0 if kill else 15)[1]:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
        psutil.wait_procs(family, timeout=1)
