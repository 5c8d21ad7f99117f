"""An Airflow that starts on a past release of the package, and is upgraded to the checkout."""

from __future__ import annotations

import io
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

from harness import postgres
from harness.client import Client
from harness.platforms import PLATFORMS
from harness.stack import Part
from harness.waiting import until

CHECKOUT = Path(__file__).resolve().parent.parent

#: Every Airflow process imports its local settings, so each can say which package it has.
_WITNESS = """\
import os
import sys

import airflow_blocked

with open(os.path.join(os.environ["AIRFLOW_HOME"], "imports.log"), "a") as _log:
    _log.write(f"{''.join(sys.argv[1:2])}\\t{airflow_blocked.__file__}\\n")
"""


def extract(commit: str, folder: Path) -> Path:
    """Put the package as it was at this commit into the folder."""
    command = ["git", "archive", "--format=zip", commit, "airflow_blocked"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    if done.returncode:
        raise RuntimeError(
            f"The upgrade test takes the release from commit {commit}, which git cannot read here. "
            f"It needs a clone with its history: in a shallow one, run `git fetch --unshallow`.\n"
            f"{done.stderr.decode()}"
        )
    ZipFile(io.BytesIO(done.stdout)).extractall(folder)
    return folder


class Upgrade:
    def __init__(self, commit: str, home: Path, dags: Path, helpers: Sequence[Path] = ()) -> None:
        self.release = extract(commit, home / "release")
        self._helpers = helpers
        # On a busy machine its heartbeat is late, and tasks would park as if there were none.
        settings = {"AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "90"}
        self.stack = PLATFORMS["postgres" if postgres.programs() else "sqlite"].stack(home, dags, settings)
        self.airflow = Client(self.stack)
        (home / "config").mkdir()
        (home / "config" / "airflow_local_settings.py").write_text(_WITNESS)
        self._install(self.release)

    def _install(self, root: Path) -> None:
        """From now on, each process that starts finds the package here, before any that is installed."""
        #: The package's `__init__.py`, as every process must report it.
        self.package = str(root / "airflow_blocked" / "__init__.py")
        path = {"PYTHONPATH": os.pathsep.join(map(str, [root, CHECKOUT, *self._helpers]))}
        self.stack.env.update(path)
        self.stack.parts = {
            name: Part(part.command, {**part.env, **path}) for name, part in self.stack.parts.items()
        }
        (self.stack.home / "imports.log").write_text("")

    def check_imports(self) -> None:
        """Otherwise the test could pass with the same code on both sides."""
        seen = [line.split("\t") for line in (self.stack.home / "imports.log").read_text().splitlines()]
        if silent := {"db", *self.stack.parts} - {command for command, _ in seen}:
            raise RuntimeError(f"These did not say which package they import: {sorted(silent)}.")
        if others := [each for each in seen if each[1] != self.package]:
            raise RuntimeError(f"These did not import {self.package}: {others}.")

    def to_checkout(self) -> None:
        """Do as the docs say: let running tasks end, stop, install, migrate and start."""
        sql = self.airflow.sql
        busy = "select 1 from task_instance where state in ('scheduled', 'queued', 'running')"
        until(lambda: not sql(busy), "the running tasks to end")
        self.check_imports()
        self.stack.stop()
        parsed = set(sql("select dag_id, last_parsed_time from dag"))

        self._install(CHECKOUT)
        self.stack.migrate()
        self.stack.start()
        self.check_imports()

        def is_parsed_anew() -> bool:
            if errors := sql("select stacktrace from import_error"):
                raise RuntimeError(errors[0][0])
            return parsed.isdisjoint(sql("select dag_id, last_parsed_time from dag"))

        until(is_parsed_anew, "the Dags to be parsed by the checkout")
