"""Keeping a simulated run from listeners, which would report it to lineage servers and the like."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import Mock, patch

from airflow.models import dagrun, taskinstance
from airflow.sdk.execution_time import task_runner


@contextmanager
def silenced() -> Iterator[None]:
    with ExitStack() as patches:
        for module in (dagrun, taskinstance, task_runner):
            patches.enter_context(patch.object(module, "get_listener_manager", Mock()))
        yield
