"""Where a call was made, and what the loops and branches around it say of it."""

from __future__ import annotations

import ast
import inspect
from functools import lru_cache
from types import CodeType

from airflow_blocked.core.replay import syntax
from airflow_blocked.core.replay.code import code_digest, tree_of

#: One running function: its frame's id, its code, and the line that it is at.
Frame = tuple[int, CodeType, int]
#: Where a call was made: the author's frames, the outermost first, through threads and asyncio tasks.
Site = tuple[Frame, ...]

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
#: Of a deep stack, this many of the outermost frames are stored.
_FRAMES_STORED = 8


def _loop(frame: Frame) -> ast.AST | None:
    return next(
        (node for node in reversed(syntax.nodes_around(*frame[1:])) if isinstance(node, syntax.LOOPS)), None
    )


class Region:
    """Some lines of one running function."""

    def __init__(self, site: Site, depth: int, lines: range) -> None:
        self._callers, self._function, self._lines = site[:depth], site[depth][:2], lines
        self._line = site[depth][2]

    def __contains__(self, site: Site) -> bool:
        depth = len(self._callers)
        is_there = len(site) > depth and site[depth][:2] == self._function and site[depth][2] in self._lines
        return is_there and site[:depth] == self._callers

    def has_later(self, site: Site) -> bool:
        """Whether a call is in it, below the one that it was found from."""
        return site in self and site[len(self._callers)][2] > self._line


def _innermost_loop(site: Site, outermost: int = 0) -> tuple[int, ast.AST] | None:
    loops = ((depth, _loop(site[depth])) for depth in range(len(site) - 1, outermost - 1, -1))
    return next(((depth, loop) for depth, loop in loops if loop), None)


def share_a_loop(first: Site, second: Site) -> bool:
    for one, other in zip(first, second, strict=False):
        if one[:2] != other[:2]:
            break
        if any(
            isinstance(node, syntax.LOOPS) and other[2] in syntax.lines_of(node)
            for node in syntax.nodes_around(*one[1:])
        ):
            return True
        if one != other:
            break
    return False


def loops_around(site: Site, outermost: int = 0) -> list[Region]:
    """The innermost first."""
    return [
        Region(site, depth, syntax.lines_of(node))
        for depth in range(len(site) - 1, outermost - 1, -1)
        for node in reversed(syntax.nodes_around(*site[depth][1:]))
        if isinstance(node, syntax.LOOPS)
    ]


def skipped_by_cursor(site: Site, outermost: int) -> list[Region]:
    """The code that a cursor which is saved at ``site`` lets the body skip: its loop, else its branch."""
    found = _innermost_loop(site, outermost)
    # A round ends at its last save. To skip it any sooner would skip what it has yet to do.
    if found and not syntax.saves_later(found[1], site[found[0]][2]):
        regions = [Region(site, found[0], syntax.lines_of(found[1]))]
        # A generator runs only between the rounds of the loop that takes its items.
        while found and site[found[0]][1].co_flags & _GENERATOR:
            if found := _innermost_loop(site[: found[0]], outermost):
                regions.append(Region(site, found[0], syntax.lines_of(found[1])))
        return regions
    for depth in range(len(site) - 1, (found[0] if found else outermost) - 1, -1):
        if lines := syntax.branch_around(*site[depth][1:]):
            return [Region(site, depth, lines)]
    return []


def loop_over_every_item(site: Site) -> Region | None:
    """The loop around a call, if it goes on to each of its items whatever that call does."""
    found = _innermost_loop(site)
    if found and syntax.takes_every_item(found[1], site[found[0]][2]):
        return Region(site, found[0], syntax.lines_of(found[1]))
    return None


def leads_only_to(site: Site, raised_at: Site) -> bool:
    """Whether code that has made the call at ``site`` cannot avoid the ``raise`` at ``raised_at``."""
    lines = {frame[:2]: frame[2] for frame in site}
    for frame_id, code, line in reversed(raised_at):
        start = lines.get((frame_id, code))
        if not syntax.is_unavoidable(code, start or 0, line):
            return False
        if start:
            return True
    return False


def aside(site: Site) -> Region | None:
    """The innermost branch around a call, if nothing is called in its place when it is not taken."""
    for depth in range(len(site) - 1, -1, -1):
        _, code, line = site[depth]
        if lines := syntax.branch_around(code, line):
            ifs = [node for node in syntax.nodes_around(code, line) if isinstance(node, ast.If)]
            others = (
                (each for each in (*ifs[-1].body, *ifs[-1].orelse) if each.lineno not in lines) if ifs else ()
            )
            is_alone = not any(isinstance(node, ast.Call) for node in syntax.nodes_within(others))
            return Region(site, depth, lines) if is_alone else None
    return None


def is_cleanup(site: Site, raised_at: Site) -> bool:
    """Whether a call is in a ``finally``, or an ``__exit__``, that an error is passing through."""
    raised = {frame[:2]: frame[2] for frame in raised_at}
    for frame_id, code, line in site:
        if (start := raised.get((frame_id, code))) is None:
            continue
        for node in syntax.nodes_around(code, line):
            last = syntax.span_of(node.finalbody) if isinstance(node, ast.Try) else ()
            if line in last and start in syntax.lines_of(node) and start not in last:
                return True
            block = syntax.span_of(node.body) if isinstance(node, ast.With | ast.AsyncWith) else ()
            if start in block and line not in block:
                return True
    return False


def starts_many(site: Site) -> bool:
    """Whether the strands that are started at ``site`` are started whatever becomes of those before them."""
    if not site:
        return True
    around = syntax.nodes_around(*site[-1][1:])
    is_map = any(isinstance(node, ast.Attribute) and node.attr == "map" for node in around)
    return is_map or ((loop := _loop(site[-1])) is not None and syntax.takes_every_item(loop, site[-1][2]))


def decides(site: Site, raised_at: Site) -> bool:
    """Whether the result of the call at ``site`` is tested on the way to the ``raise`` at ``raised_at``."""
    raised = {frame[:2]: frame[2] for frame in raised_at}
    for frame_id, code, line in reversed(site):
        if raise_line := raised.get((frame_id, code)):
            return line in syntax.lines_tested(code, raise_line)
        if tree_of(code) and line not in syntax.lines_returned(code):
            return False
    return False


def place_of(site: Site) -> tuple[tuple[str, int], ...]:
    """A site as it can be stored: each function's name, and the line within it."""
    return tuple((code.co_name, line - code.co_firstlineno) for _, code, line in site)


def statements_of(site: Site) -> tuple[int, ...]:
    """For each frame, its function and the statement within it. Comments and layout do not change them."""
    return tuple([_statement(code, line) for _, code, line in site[:_FRAMES_STORED]])


@lru_cache(4096)
def _statement(code: CodeType, line: int) -> int:
    statements = [
        node
        for node in syntax.nodes_within(syntax.nodes_around(code, line)[:1])
        if isinstance(node, ast.stmt)
    ]
    number = max((index for index, node in enumerate(statements) if line in syntax.lines_of(node)), default=0)
    return int(code_digest(code)[:4], 16) << 12 | number % 4096


def is_elsewhere(stored: tuple[int, ...], site: Site) -> bool:
    """Whether a call was made from another statement. After an edit, that cannot be told."""
    differing = ((a, b) for a, b in zip(stored, statements_of(site), strict=False) if a != b)
    return next((a >> 12 == b >> 12 for a, b in differing), False)
