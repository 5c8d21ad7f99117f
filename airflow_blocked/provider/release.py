"""Which release of Airflow this is. Only ``provider`` asks."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from airflow import __version__

SINCE_3_4 = tuple(map(int, __version__.split(".")[:2])) >= (3, 4)


def only_some_have(module: str) -> Any:
    """A module of Airflow's, for names that a type check against any one release could not know."""
    return import_module(f"airflow.{module}")
