"""Throwaway MySQL and Redis servers."""

from __future__ import annotations

import getpass
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.waiting import free_port, until


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise SystemExit(f"This needs `{name}`, which is not on the PATH. `make tools` installs it.")


class Daemon:
    """A server that runs in the foreground, on a loopback port, with its files in a folder of its own."""

    def __init__(self, port: int | None = None) -> None:
        self.port = port or free_port()
        self._running: tuple[subprocess.Popen[bytes], Path] | None = None

    def _prepare(self, folder: Path) -> list[str]:
        """Set the folder up, and return the command."""
        raise NotImplementedError

    def start(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix=f"blocked-{type(self).__name__.lower()}-"))
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(self._prepare(folder), stdout=log, stderr=log, cwd=folder)
        self._running = process, folder

        def listens() -> bool:
            if process.poll() is not None:
                raise RuntimeError((folder / "log").read_text())
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(listens, f"{type(self).__name__} to start")

    def stop(self) -> None:
        if self._running:
            process, folder = self._running
            process.kill()
            process.wait()
            shutil.rmtree(folder)
            self._running = None


class Redis(Daemon):
    def _prepare(self, folder: Path) -> list[str]:
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class MySql(Daemon):
    @property
    def url(self) -> str:
        return f"mysql+mysqldb://root@127.0.0.1:{self.port}/airflow?charset=utf8mb4"

    def _prepare(self, folder: Path) -> list[str]:
        (folder / "init.sql").write_text(
            "CREATE DATABASE airflow CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;"
        )
        server = [
            program("mysqld"),
            "--no-defaults",
            f"--user={getpass.getuser()}",
            f"--datadir={folder}/data",
        ]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        return [
            *server,
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={folder}/socket",
            f"--init-file={folder}/init.sql",
            "--mysqlx=OFF",
            "--skip-log-bin",
            "--max-connections=300",
            "--innodb-flush-log-at-trx-commit=0",
        ]
