"""What the source of one function says of its lines: the loops, branches and tests around them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from airflow_blocked.core.replay.code import Function, tree_of

_WHOLE_LOOPS = (ast.For, ast.AsyncFor, ast.ListComp, ast.SetComp, ast.DictComp)
LOOPS = (*_WHOLE_LOOPS, ast.While, ast.GeneratorExp)
_EXITS = (ast.Return, ast.Break, ast.Continue)


def lines_of(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def span_of(block: list[ast.stmt]) -> range:
    return range(block[0].lineno, lines_of(block[-1]).stop) if block else range(0)


@lru_cache(4096)
def nodes_around(code: CodeType, line: int) -> tuple[ast.AST, ...]:
    """The function, and the statements and expressions in it that hold a line, the outermost first."""
    tree = tree_of(code)
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.expr)) if tree else ()
    return tuple(node for node in nodes if line in lines_of(node))


@lru_cache(4096)
def saves_later(loop: ast.AST, line: int) -> bool:
    """Whether every round goes on to another ``save``."""
    later = (each for each in getattr(loop, "body", ()) if each.lineno > line and isinstance(each, ast.Expr))
    return any(ast.unparse(each).partition("(")[0].rpartition(".")[2] == "save" for each in later)


@lru_cache(4096)
def branch_around(code: CodeType, line: int) -> range | None:
    """The innermost lines around ``line`` that a condition can pass over."""
    for node in reversed(nodes_around(code, line)):
        for block in _blocks(node):
            if line in span_of(block):
                guards = [each for each in block if lines_of(each).stop <= line and _can_exit([each])]
                if guards:
                    return range(lines_of(guards[-1]).stop, span_of(block).stop)
                if isinstance(node, ast.If):
                    return span_of(block)
        if isinstance(node, LOOPS):
            break
    return None


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(holder, field, None), list):
                yield block


def nodes_within(statements: Iterable[ast.AST]) -> Iterator[Any]:
    return (node for statement in statements for node in ast.walk(statement))


def _can_exit(statements: Iterable[ast.AST], after: int = 0) -> bool:
    bodies = (each for each in statements if not isinstance(each, Function | ast.ClassDef))
    return any(isinstance(node, _EXITS) and node.lineno >= after for node in nodes_within(bodies))


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes_within(nodes) if isinstance(node, ast.Name)}


@lru_cache(4096)
def takes_every_item(loop: ast.AST, line: int) -> bool:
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


@lru_cache(4096)
def is_unavoidable(code: CodeType, start: int, end: int) -> bool:
    """From the line ``start``, or from the function's top."""
    for node in reversed(nodes_around(code, end)):
        for block in _blocks(node):
            if end not in span_of(block):
                continue
            between = [each for each in block if start < lines_of(each).stop <= end]
            if _can_exit(between, start):
                return False
            if start in span_of(block) or isinstance(node, Function):
                return start < end and (not start or bool(between))
            if not isinstance(node, ast.With | ast.AsyncWith | ast.Try) or block is not node.body:
                return False
    return False


@lru_cache(4096)
def lines_tested(code: CodeType, line: int) -> set[int]:
    around = nodes_around(code, line)
    tests = [node.test for node in around if isinstance(node, ast.If | ast.While | ast.Assert)]
    before = (each for node in around for block in _blocks(node) if line in span_of(block) for each in block)
    guards = (
        each for each in before if isinstance(each, ast.If) and each.lineno < line and _can_exit([each])
    )
    return _lines_behind(code, [*tests, *(each.test for each in guards)])


@lru_cache(4096)
def lines_returned(code: CodeType) -> set[int]:
    nodes = nodes_within(filter(None, [tree_of(code)]))
    return _lines_behind(code, [node.value for node in nodes if isinstance(node, ast.Return) and node.value])


def _lines_behind(code: CodeType, values: list[ast.expr]) -> set[int]:
    """Those of some values, and of the assignments that they read."""
    assignments = [
        node for node in nodes_within(filter(None, [tree_of(code)])) if isinstance(node, ast.Assign)
    ]
    for value in values:
        read = set(_names_read(value))
        values += [
            each.value for each in assignments if read & _names(each.targets) and each.value not in values
        ]
    return {number for value in values for number in lines_of(value)}


def _names_read(node: ast.AST) -> Iterator[str]:
    """What is only handed to a function, such as the id of the job that is polled, is not what is tested."""
    if isinstance(node, ast.Name):
        yield node.id
    is_opaque = isinstance(node, ast.Call) and not hasattr(builtins, getattr(node.func, "id", ""))
    for child in [node.func] if is_opaque else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield from _names_read(child)
