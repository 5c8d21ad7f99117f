"""Which of the author's loops a call is made in."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from functools import cache
from types import FrameType

_NOT_THE_AUTHORS = ("airflow_blocked.", "airflow.", "asyncio.", "concurrent.", "threading")


@cache
def _loops_in(filename: str) -> list[range]:
    """The lines of each, the innermost first."""
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(filename))))
    except SyntaxError:  # The file is being edited.
        return []
    loops = (node for node in nodes if isinstance(node, ast.For | ast.AsyncFor | ast.While))
    return sorted((range(loop.lineno, (loop.end_lineno or loop.lineno) + 1) for loop in loops), key=len)


def _authors_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame and (module := frame.f_globals.get("__name__", "")) != "airflow_blocked.runtime.launch":
        if not module.startswith(_NOT_THE_AUTHORS):
            yield frame
        frame = frame.f_back


def around_call() -> Iterator[str]:
    """Their names, the innermost first. A name outlasts edits that are outside its function."""
    for frame in _authors_frames():
        code = frame.f_code
        for lines in _loops_in(code.co_filename):
            if frame.f_lineno in lines and lines.start > code.co_firstlineno:
                yield f"{code.co_name}:{lines.start - code.co_firstlineno}"
