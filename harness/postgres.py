"""A throwaway PostgreSQL server."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.waiting import free_port


def programs() -> Path | None:
    """The folder that holds ``initdb``, if PostgreSQL is installed."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, port: int | None = None) -> None:
        self.port = port or free_port()
        self.url = f"postgresql+psycopg2://postgres@127.0.0.1:{self.port}/postgres"
        self._folder: Path | None = None

    def _run(self, program: str, *arguments: str) -> None:
        folder = programs()
        if folder is None:
            raise SystemExit("This needs PostgreSQL's server programs, and `initdb` was not found.")
        command = [str(folder / program), "-D", str(self._folder), *arguments]
        user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        subprocess.run(command, check=True, user=user, cwd="/", stdout=subprocess.DEVNULL)

    def start(self) -> None:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="blocked-postgres-"))
            if os.geteuid() == 0:
                shutil.chown(self._folder, "postgres")
            self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c max_connections=300"
        self._run("pg_ctl", "start", "--wait", "-l", str(self._folder / "server.log"), "-o", options)

    def kill(self) -> None:
        """With no checkpoint, so that the next start recovers from a crash."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def stop(self) -> None:
        if self._folder:
            self.kill()
            shutil.rmtree(self._folder)
            self._folder = None
