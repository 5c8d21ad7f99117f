"""Seeing which XComs a task reads, and changing how."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from airflow.sdk.execution_time.xcom import XCom

_READS = ("get_one", "get_all", "aget_one", "aget_all")


@contextmanager
def watching_reads(before: Callable[..., None]) -> Iterator[None]:
    """``before`` gets the keywords of each read. Every pull, sync or async, is one of these calls."""

    def watched(read: Callable[..., Any], **where: Any) -> Any:
        before(**where)
        return read(**where)

    own = {name: vars(XCom).get(name) for name in _READS if hasattr(XCom, name)}
    for name in own:
        setattr(XCom, name, staticmethod(partial(watched, getattr(XCom, name))))
    try:
        yield
    finally:
        for name, original in own.items():
            if original is None:
                delattr(XCom, name)
            else:
                setattr(XCom, name, original)


@contextmanager
def mappings_as_written() -> Iterator[None]:
    """XCom takes ``{"__type": ..., "__var": ...}`` for an object of Airflow 2, and imports its class."""
    serde: Any = import_module("airflow.sdk.serde")
    convert, serde._convert = serde._convert, lambda mapping: mapping
    try:
        yield
    finally:
        serde._convert = convert
