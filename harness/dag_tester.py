"""``airflow dags test``, many times in one process, because starting Airflow costs more than a run."""

from __future__ import annotations

import io
import json
import multiprocessing
import os
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness.client import Client, Run
from harness.stack import Stack

TIMEOUT = 600


def _serve(pipe: Connection, env: Mapping[str, str], log: Path) -> None:
    for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
        del os.environ[name]
    os.environ.update(env)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.dont_write_bytecode = False
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    from airflow.cli.cli_parser import get_parser

    from airflow_blocked.provider import database

    while True:
        arguments, extra_env = pipe.recv()
        database._settings.cache_clear()
        code, printed = 0, io.StringIO()
        with patch.dict(os.environ, extra_env):
            try:
                args = get_parser().parse_args(arguments)
                with redirect_stdout(printed if arguments[0] == "blocked" else sys.stdout):
                    args.func(args)
            except (SystemExit, Exception):
                traceback.print_exc()
                code = 1
        sys.stdout.flush()
        pipe.send((code, printed.getvalue()))


@dataclass
class Tested:
    exit_code: int
    output: str
    run: Run


class DagTester:
    """``env`` names a home with a migrated database, and a Dags folder that is this tester's to fill."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.airflow = Client(Stack(env))
        self.airflow.cli = lambda *arguments: self._command(["blocked", *arguments], {})[1]
        self.folder = Path(env["AIRFLOW__CORE__DAGS_FOLDER"])
        self.folder.mkdir(exist_ok=True)
        self._log = self.airflow.stack.home / "output.log"
        self._log.touch()
        self._start()

    def _start(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(theirs, self.airflow.stack.env, self._log))
        self._process.start()
        theirs.close()

    def _command(self, arguments: Sequence[str], env: Mapping[str, str]) -> tuple[int, str]:
        self._pipe.send((arguments, env))
        if not self._pipe.poll(TIMEOUT):
            self.close()
            self._start()
            raise TimeoutError(f"{arguments} hangs:\n{self._log.read_text()[-4000:]}")
        code, printed = self._pipe.recv()
        return code, printed

    def test(
        self, source: str, dag_id: str, *arguments: str, env: Mapping[str, str] | None = None, **conf: Any
    ) -> Tested:
        """Run one Dag of a file's ``source``. No other file is there, as each run parses them all."""
        (self.folder / "under_test.py").write_text(source)
        start = self._log.stat().st_size
        code, _ = self._command(["dags", "test", dag_id, *arguments, "--conf", json.dumps(conf)], env or {})
        output = self._log.read_bytes()[start:].decode(errors="replace")
        runs = self.airflow.sql("select run_id from dag_run where dag_id = :id order by id desc", id=dag_id)
        if not runs:
            raise RuntimeError(f"{dag_id} did not start:\n{output[-4000:]}")
        return Tested(code, output, Run(self.airflow, dag_id, runs[0].run_id))

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()
