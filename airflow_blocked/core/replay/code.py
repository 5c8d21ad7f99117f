"""A function's code: what an edit must change to count, and which attributes of ``self`` it can reach."""

from __future__ import annotations

import ast
import gc
import inspect
import linecache
import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

from airflow_blocked.core.fingerprint import digest

Function = ast.FunctionDef | ast.AsyncFunctionDef

_parsing = threading.RLock()


def _parse(source: str) -> ast.Module:
    # Python 3.11 fails a parse if a finalizer runs within it and starts another, as a logged traceback does.
    with _parsing:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source)
        finally:
            if was_enabled:
                gc.enable()


@lru_cache(4096)
def tree_of(code: CodeType) -> Function | None:
    """With the file's line numbers. ``None`` for a lambda, or where the source is gone."""
    try:
        # `inspect` looks through every loaded module first, which only a file in a zip needs.
        linecache.checkcache(code.co_filename)
        source = linecache.getlines(code.co_filename) or inspect.findsource(code)[0]
        first = code.co_firstlineno
        lines = inspect.getblock(source[first - 1 :])
        is_indented = lines[0][0].isspace()
        found: Any = _parse("if 1:\n" * is_indented + "".join(lines)).body[0]
    except Exception:
        return None
    found = found.body[0] if is_indented else found
    if not isinstance(found, Function) or found.name != code.co_name:
        return None
    return ast.increment_lineno(found, first - 1 - is_indented)


@lru_cache(4096)
def code_digest(code: CodeType) -> str:
    """Comments, layout, the docstring and decorators do not count."""
    if tree := tree_of(code):
        body = tree.body[1:] if ast.get_docstring(tree) is not None else tree.body
        return digest("\n".join(map(ast.unparse, body)))
    return digest(repr([code.co_code, code.co_names, *map(_constant, code.co_consts)]))


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return code_digest(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


@lru_cache(4096)
def attributes_used(kind: type, method: Callable[..., Any]) -> frozenset[str] | None:
    """Those of ``self`` that a method, and the methods that it calls, can reach. ``None`` means any."""
    if hasattr(kind, "__getattr__"):
        return None
    used: set[str] = set()
    methods = [method]
    while methods:
        code = getattr(inspect.unwrap(methods.pop()), "__code__", None)
        if (names := code and _attributes_named(code)) is None:
            return None
        for name in names - used:
            used.add(name)
            member = inspect.getattr_static(kind, name, None)
            if isinstance(member, property):
                methods += filter(None, (member.fget, member.fset))
            elif isinstance(member, cached_property):
                methods.append(member.func)
            elif inspect.isfunction(member):
                methods.append(member)
            elif hasattr(member, "__get__") and not _is_inert(member):
                return None
    return frozenset(used)


def _is_inert(member: object) -> bool:
    return inspect.ismemberdescriptor(member) or isinstance(member, staticmethod | classmethod)


def _attributes_named(code: CodeType) -> set[str] | None:
    if (tree := tree_of(code)) is None or not code.co_argcount:
        return None
    nodes, own = list(ast.walk(tree)), code.co_varnames[0]
    uses = [n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", None) == own]
    names = [n.id for n in nodes if isinstance(n, ast.Name)]
    is_handed_on = names.count(own) > len(uses) or "super" in names or "locals" in names
    return None if is_handed_on else set(uses)
