"""Looking at an error without importing its library."""

from __future__ import annotations

import opcode
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import Any


def class_names(error: object) -> Iterator[str]:
    """``package.Class`` for each class of the error, most specific first.

    Submodules are left out because libraries move their errors between them.
    """
    for cls in type(error).__mro__:
        yield f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}"


def dig(value: object, *path: str) -> Any:
    """Follow keys and attributes, giving None as soon as one is absent."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def traceback_entries(error: BaseException) -> list[TracebackType]:
    """From where the error was caught to where it was raised."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def restates_context(error: BaseException) -> bool:
    """Whether a ``raise`` in the very block that caught the context made this error."""
    entries = traceback_entries(error)
    if not entries or entries[-1].tb_frame is not dig(error, "__context__", "__traceback__", "tb_frame"):
        return False
    origin = entries[-1]
    return origin.tb_frame.f_code.co_code[origin.tb_lasti] == opcode.opmap["RAISE_VARARGS"]
