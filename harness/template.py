"""A migrated SQLite database, made once and copied, because a migration takes seconds."""

from __future__ import annotations

import fcntl
import sqlite3
from contextlib import closing
from pathlib import Path

from harness.stack import Stack, environment


def copy_migrated(cache: Path, home: Path) -> Path:
    """Give ``home`` a database of its own. Any number of processes may share ``cache``."""
    template, copy = cache / "template", home / "airflow.db"
    for folder in (template, home):
        folder.mkdir(parents=True, exist_ok=True)
    with (template / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (template / "done").exists():
            Stack(environment(template, template / "dags")).migrate()
            (template / "done").touch()
        with (
            closing(sqlite3.connect(template / "airflow.db")) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
    return copy
