"""Where a simulation counts the calls of the author's code, and makes them fail. Otherwise it is idle."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext


def around_body() -> AbstractContextManager[object]:
    return nullcontext()


def around_call(function: object) -> AbstractContextManager[object]:
    """Of a step, an effect or an undo."""
    return nullcontext()
