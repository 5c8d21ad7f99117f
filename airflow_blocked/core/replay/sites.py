"""Where a call was made, and what the loops and branches around it say of it."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from airflow_blocked.core.replay.code import Function, code_digest, tree_of

#: One running function: its frame's id, its code, and the line that it is at.
Frame = tuple[int, CodeType, int]
#: Where a call was made: the author's frames, the outermost first, through threads and asyncio tasks.
Site = tuple[Frame, ...]

_WHOLE_LOOPS = (ast.For, ast.AsyncFor, ast.ListComp, ast.SetComp, ast.DictComp)
_LOOPS = (*_WHOLE_LOOPS, ast.While, ast.GeneratorExp)
_EXITS = (ast.Return, ast.Break, ast.Continue)
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
#: Of a deep stack, this many of the outermost frames are stored.
_FRAMES_STORED = 8


def _lines(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def _span(block: list[ast.stmt]) -> range:
    return range(block[0].lineno, _lines(block[-1]).stop) if block else range(0)


@lru_cache(4096)
def _around(code: CodeType, line: int) -> tuple[ast.AST, ...]:
    """The function, and the statements and expressions in it that hold a line, the outermost first."""
    tree = tree_of(code)
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.expr)) if tree else ()
    return tuple(node for node in nodes if line in _lines(node))


def _loop(frame: Frame) -> ast.AST | None:
    return next((node for node in reversed(_around(*frame[1:])) if isinstance(node, _LOOPS)), None)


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
        if any(isinstance(node, _LOOPS) and other[2] in _lines(node) for node in _around(*one[1:])):
            return True
        if one != other:
            break
    return False


def loops_around(site: Site, outermost: int = 0) -> list[Region]:
    """The innermost first."""
    return [
        Region(site, depth, _lines(node))
        for depth in range(len(site) - 1, outermost - 1, -1)
        for node in reversed(_around(*site[depth][1:]))
        if isinstance(node, _LOOPS)
    ]


def skipped_by_cursor(site: Site, outermost: int) -> list[Region]:
    """The code that a cursor which is saved at ``site`` lets the body skip: its loop, else its branch."""
    found = _innermost_loop(site, outermost)
    # A round ends at its last save. To skip it any sooner would skip what it has yet to do.
    if found and not _saves_later(found[1], site[found[0]][2]):
        regions = [Region(site, found[0], _lines(found[1]))]
        # A generator runs only between the rounds of the loop that takes its items.
        while found and site[found[0]][1].co_flags & _GENERATOR:
            if found := _innermost_loop(site[: found[0]], outermost):
                regions.append(Region(site, found[0], _lines(found[1])))
        return regions
    for depth in range(len(site) - 1, (found[0] if found else outermost) - 1, -1):
        if lines := _branch(*site[depth][1:]):
            return [Region(site, depth, lines)]
    return []


@lru_cache(4096)
def _saves_later(loop: ast.AST, line: int) -> bool:
    """Whether every round goes on to another ``save``."""
    later = (each for each in getattr(loop, "body", ()) if each.lineno > line and isinstance(each, ast.Expr))
    return any(ast.unparse(each).partition("(")[0].rpartition(".")[2] == "save" for each in later)


@lru_cache(4096)
def _branch(code: CodeType, line: int) -> range | None:
    """The innermost lines around ``line`` that a condition can pass over."""
    for node in reversed(_around(code, line)):
        for block in _blocks(node):
            if line in _span(block):
                guards = [each for each in block if _lines(each).stop <= line and _can_exit([each])]
                if guards:
                    return range(_lines(guards[-1]).stop, _span(block).stop)
                if isinstance(node, ast.If):
                    return _span(block)
        if isinstance(node, _LOOPS):
            break
    return None


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(holder, field, None), list):
                yield block


def _within(statements: Iterable[ast.AST]) -> Iterator[Any]:
    return (node for statement in statements for node in ast.walk(statement))


def _can_exit(statements: Iterable[ast.AST], after: int = 0) -> bool:
    bodies = (each for each in statements if not isinstance(each, Function | ast.ClassDef))
    return any(isinstance(node, _EXITS) and node.lineno >= after for node in _within(bodies))


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in _within(nodes) if isinstance(node, ast.Name)}


def loop_over_every_item(site: Site) -> Region | None:
    """The loop around a call, if it goes on to each of its items whatever that call does."""
    found = _innermost_loop(site)
    if found and _takes_every_item(found[1], site[found[0]][2]):
        return Region(site, found[0], _lines(found[1]))
    return None


@lru_cache(4096)
def _takes_every_item(loop: ast.AST, line: int) -> bool:
    nodes: list[Any] = list(ast.walk(loop))
    if not isinstance(loop, _WHOLE_LOOPS) or any(isinstance(n, ast.Break | ast.Return) for n in nodes):
        return False
    # A flag that one round sets and the next one tests is a `break` by another name.
    tests = [n.test for n in nodes if isinstance(n, ast.If | ast.IfExp) and n.lineno <= line]
    tests += [n.values[0] for n in nodes if isinstance(n, ast.BoolOp) and n.lineno <= line]
    stores = [n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store)]
    stores += [n.func for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Attribute)]
    carried = _names(n for n in stores if n.lineno >= line)
    items = _names(n.target for n in nodes if isinstance(n, ast.For | ast.AsyncFor | ast.comprehension))
    return not (_names(tests) & carried) - items


def leads_only_to(site: Site, raised_at: Site) -> bool:
    """Whether code that has made the call at ``site`` cannot avoid the ``raise`` at ``raised_at``."""
    lines = {frame[:2]: frame[2] for frame in site}
    for frame_id, code, line in reversed(raised_at):
        start = lines.get((frame_id, code))
        if not _is_unavoidable(code, start or 0, line):
            return False
        if start:
            return True
    return False


@lru_cache(4096)
def _is_unavoidable(code: CodeType, start: int, end: int) -> bool:
    """From the line ``start``, or from the function's top."""
    for node in reversed(_around(code, end)):
        for block in _blocks(node):
            if end not in _span(block):
                continue
            between = [each for each in block if start < _lines(each).stop <= end]
            if _can_exit(between, start):
                return False
            if start in _span(block) or isinstance(node, Function):
                return start < end and (not start or bool(between))
            if not isinstance(node, ast.With | ast.AsyncWith | ast.Try) or block is not node.body:
                return False
    return False


def aside(site: Site) -> Region | None:
    """The innermost branch around a call, if nothing is called in its place when it is not taken."""
    for depth in range(len(site) - 1, -1, -1):
        _, code, line = site[depth]
        if lines := _branch(code, line):
            ifs = [node for node in _around(code, line) if isinstance(node, ast.If)]
            others = (
                (each for each in (*ifs[-1].body, *ifs[-1].orelse) if each.lineno not in lines) if ifs else ()
            )
            is_alone = not any(isinstance(node, ast.Call) for node in _within(others))
            return Region(site, depth, lines) if is_alone else None
    return None


def is_cleanup(site: Site, raised_at: Site) -> bool:
    """Whether a call is in a ``finally``, or an ``__exit__``, that an error is passing through."""
    raised = {frame[:2]: frame[2] for frame in raised_at}
    for frame_id, code, line in site:
        if (start := raised.get((frame_id, code))) is None:
            continue
        for node in _around(code, line):
            last = _span(node.finalbody) if isinstance(node, ast.Try) else ()
            if line in last and start in _lines(node) and start not in last:
                return True
            block = _span(node.body) if isinstance(node, ast.With | ast.AsyncWith) else ()
            if start in block and line not in block:
                return True
    return False


def starts_many(site: Site) -> bool:
    """Whether the strands that are started at ``site`` are started whatever becomes of those before them."""
    if not site:
        return True
    around = _around(*site[-1][1:])
    is_map = any(isinstance(node, ast.Attribute) and node.attr == "map" for node in around)
    return is_map or ((loop := _loop(site[-1])) is not None and _takes_every_item(loop, site[-1][2]))


def decides(site: Site, raised_at: Site) -> bool:
    """Whether the result of the call at ``site`` is tested on the way to the ``raise`` at ``raised_at``."""
    raised = {frame[:2]: frame[2] for frame in raised_at}
    for frame_id, code, line in reversed(site):
        if raise_line := raised.get((frame_id, code)):
            return line in _lines_tested(code, raise_line)
        if tree_of(code) and line not in _lines_returned(code):
            return False
    return False


@lru_cache(4096)
def _lines_tested(code: CodeType, line: int) -> set[int]:
    around = _around(code, line)
    tests = [node.test for node in around if isinstance(node, ast.If | ast.While | ast.Assert)]
    before = (each for node in around for block in _blocks(node) if line in _span(block) for each in block)
    guards = (
        each for each in before if isinstance(each, ast.If) and each.lineno < line and _can_exit([each])
    )
    return _lines_behind(code, [*tests, *(each.test for each in guards)])


@lru_cache(4096)
def _lines_returned(code: CodeType) -> set[int]:
    nodes = _within(filter(None, [tree_of(code)]))
    return _lines_behind(code, [node.value for node in nodes if isinstance(node, ast.Return) and node.value])


def _lines_behind(code: CodeType, values: list[ast.expr]) -> set[int]:
    """Those of some values, and of the assignments that they read."""
    assignments = [node for node in _within(filter(None, [tree_of(code)])) if isinstance(node, ast.Assign)]
    for value in values:
        read = set(_names_read(value))
        values += [
            each.value for each in assignments if read & _names(each.targets) and each.value not in values
        ]
    return {number for value in values for number in _lines(value)}


def _names_read(node: ast.AST) -> Iterator[str]:
    """What is only handed to a function, such as the id of the job that is polled, is not what is tested."""
    if isinstance(node, ast.Name):
        yield node.id
    is_opaque = isinstance(node, ast.Call) and not hasattr(builtins, getattr(node.func, "id", ""))
    for child in [node.func] if is_opaque else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield from _names_read(child)


def place_of(site: Site) -> tuple[tuple[str, int], ...]:
    """A site as it can be stored: each function's name, and the line within it."""
    return tuple((code.co_name, line - code.co_firstlineno) for _, code, line in site)


def statements_of(site: Site) -> tuple[int, ...]:
    """For each frame, its function and the statement within it. Comments and layout do not change them."""
    return tuple([_statement(code, line) for _, code, line in site[:_FRAMES_STORED]])


@lru_cache(4096)
def _statement(code: CodeType, line: int) -> int:
    statements = [node for node in _within(_around(code, line)[:1]) if isinstance(node, ast.stmt)]
    number = max((index for index, node in enumerate(statements) if line in _lines(node)), default=0)
    return int(code_digest(code)[:4], 16) << 12 | number % 4096


def is_elsewhere(stored: tuple[int, ...], site: Site) -> bool:
    """Whether a call was made from another statement. After an edit, that cannot be told."""
    differing = ((a, b) for a, b in zip(stored, statements_of(site), strict=False) if a != b)
    return next((a >> 12 == b >> 12 for a, b in differing), False)
