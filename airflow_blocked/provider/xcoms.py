"""Seeing which XComs a task reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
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
