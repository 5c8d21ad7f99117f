"""Calling the author's small functions: a readiness predicate, a checkpoint key."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any


def names_in_scope(task: Any, context: Mapping[str, Any]) -> dict[str, Any]:
    """Airflow's context, and the arguments of the task's function by name."""
    names = {**context, **(getattr(task, "op_kwargs", None) or {})}
    with suppress(AttributeError, TypeError):
        names.update(inspect.signature(task.python_callable).bind_partial(*task.op_args).arguments)
    return names


def wanted(function: Callable[..., Any], names: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in names.items() if takes_all or name in parameters}


def start(function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    """Call it with those of ``names`` that it asks for."""
    return function(**wanted(function, names))


def call(function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    """As ``start``, and wait for it if it is async."""
    return finished(start(function, names))


def finished(result: Any) -> Any:
    async def wait() -> Any:
        return await result

    return asyncio.run(wait()) if inspect.isawaitable(result) else result


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "<lambda>")
    return "The readiness check" if name == "<lambda>" else f"{name}()"
