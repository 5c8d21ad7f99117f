"""Which tasks' outputs a function or a template names, found without running it."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import jinja2
from jinja2 import nodes

from airflow_blocked.provider.marks import CHECKPOINT_KEY

_PULLS = ("xcom_pull", "axcom_pull")
_ELSEWHERE = ("run_id", "include_prior_dates")
_UNKNOWN = object()


def _task_ids(arguments: dict[str, Any], dag_id: str) -> list[str]:
    """Of a pull from this run. What is not a constant is passed over."""
    if any(arguments.get(name) for name in _ELSEWHERE) or arguments.get("dag_id") not in (None, dag_id):
        return []
    if arguments.get("key") == CHECKPOINT_KEY:
        return []
    given = arguments.get("task_ids")
    return [each for each in (given if isinstance(given, list | tuple) else [given]) if isinstance(each, str)]


def _named(positional: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    return {
        **dict(zip(("task_ids", "dag_id", "key", "include_prior_dates"), positional, strict=False)),
        **keywords,
    }


@cache
def _syntax(code: Any) -> ast.AST | None:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, TypeError, SyntaxError):
        return _lambda(code)
    return _lambda(code) if code.co_name == "<lambda>" else ast.Module(getattr(tree.body[0], "body", []), [])


def _lambda(code: Any) -> ast.AST | None:
    """Its source is a part of a statement, so it is found in the file, if it is alone on its line."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, TypeError, SyntaxError):
        return None
    found = [n for n in ast.walk(tree) if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno]
    return found[0].body if len(found) == 1 else None


def in_function(function: Any, dag_id: str) -> Iterator[str]:
    function = inspect.unwrap(getattr(function, "func", function))
    if not inspect.isfunction(function) or (tree := _syntax(function.__code__)) is None:
        return
    names = ChainMap(dict.fromkeys(function.__code__.co_varnames, _UNKNOWN), function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            names[name] = cell.cell_contents

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return [value(each) for each in node.elts]
        if isinstance(node, ast.Name):
            return names.get(node.id, _UNKNOWN)
        return node.value if isinstance(node, ast.Constant) else _UNKNOWN

    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in _PULLS:
            keywords = {each.arg: value(each.value) for each in call.keywords if each.arg}
            yield from _task_ids(_named([value(each) for each in call.args], keywords), dag_id)


def is_never_true(function: Any) -> bool:
    """Whether all that it can return is false, as when the ``return`` has been forgotten."""
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return False
    if (tree := _syntax(function.__code__)) is None:
        return False
    returned = (
        [n.value for n in ast.walk(tree) if isinstance(n, ast.Return)]
        if isinstance(tree, ast.Module)
        else [tree]
    )
    return all(each is None or (isinstance(each, ast.Constant) and not each.value) for each in returned)


def in_template(content: Any, dag_id: str, environment: jinja2.Environment) -> Iterator[str]:
    if isinstance(content, Mapping | list | tuple | set):
        for item in content.values() if isinstance(content, Mapping) else content:
            yield from in_template(item, dag_id, environment)
    if not isinstance(content, str) or "xcom_pull" not in content:
        return

    def value(node: nodes.Expr) -> Any:
        try:
            return node.as_const(nodes.EvalContext(environment))
        except nodes.Impossible:
            return _UNKNOWN

    with suppress(jinja2.TemplateSyntaxError):
        for call in environment.parse(content).find_all(nodes.Call):
            if isinstance(call.node, nodes.Getattr) and call.node.attr in _PULLS:
                keywords = {each.key: value(each.value) for each in call.kwargs}
                yield from _task_ids(_named([value(each) for each in call.args], keywords), dag_id)
