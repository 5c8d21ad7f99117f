"""What steps and effects have in common: where a call is, and whether it may begin."""

from __future__ import annotations

import inspect
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.fingerprint import is_data, is_handle
from airflow_blocked.core.protocol import Sync
from airflow_blocked.core.states import Reason
from airflow_blocked.provider import runner
from airflow_blocked.runtime import launches
from airflow_blocked.runtime.activity import IN_PREDICATE, within
from airflow_blocked.runtime.launch import Launch

_LIMITS_FRESH_FOR = 1.0
_CREDENTIAL = re.compile(
    "((?<!page_)(?<!next_)token|secret|password|api_?key|authorization|cookie)$", re.IGNORECASE
)


def launch_for(feature: str) -> Launch | None:
    """``None`` where Airflow is not running the code at all, as in a unit test."""
    return launches.active() or (launches.require(feature) if runner.in_airflow() else None)


def check_not_in_predicate(feature: str) -> None:
    if within.get() == IN_PREDICATE:
        raise AirflowFailException(f"{feature} goes in the task's body, not in a readiness predicate.")


def check_decorable(decorator: str, function: Any) -> None:
    if not inspect.isfunction(function):
        raise TypeError(f"{decorator} goes on a function, and got {function!r}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{decorator} cannot remember the generator {function.__name__}. Return a list.")


def is_async(function: Callable[..., Any]) -> bool:
    """Also behind a plain decorator that hands its coroutine on."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))


def made_with(function: Callable[..., Any]) -> list[object]:
    """What tells apart the functions that one factory, or one loop, makes."""
    values = []
    for cell in inspect.unwrap(function).__closure__ or ():
        with suppress(ValueError):
            values.append(cell.cell_contents)
    return [value for value in values if isinstance(value, str | int | Enum)]


def names_of(arguments: Mapping[str, Any]) -> dict[str, object]:
    """What tells a method's ``self`` from another of its class. Its other state may differ by launch."""
    owner = arguments.get("self")
    if isinstance(owner, BaseOperator) or is_data(owner):
        return {}
    attributes = getattr(owner, "__dict__", {})
    if attributes and is_handle(type(owner)):
        return {name: value for name, value in attributes.items() if name.endswith("conn_id")}
    return {
        name: value
        for name, value in attributes.items()
        if isinstance(value, str | Enum | UUID | PurePath) or (isinstance(value, int) and name.endswith("id"))
        if not _CREDENTIAL.search(name)
    }


def input_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The task instance, and a ``self`` that is no data, are where a call works, and not its input."""
    return {
        name: type(value)
        if (name == "self" and not is_data(value)) or runner.is_task_instance(value)
        else value
        for name, value in arguments.items()
    }


def binder(function: Callable[..., Any], *, without: str = "") -> Callable[..., dict[str, Any]]:
    """A function that gives a call's arguments by name, so that ``f(1)`` and ``f(x=1)`` are one call."""
    signature = inspect.signature(function)
    signature = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != without])

    def bind(*args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    return bind


def limits_are_stale(launch: Launch) -> bool:
    """Whether other tasks may have spent the plan's limits since this one last heard."""
    return (
        bool(launch.node.plan.rules.limits) and time.monotonic() - launch.client.heard_at > _LIMITS_FRESH_FOR
    )


def sync(launch: Launch) -> None:
    launch.client.ask(Sync())


def check_limits(launch: Launch) -> None:
    if launch.client.exhausted:
        unit, text = launch.client.exhausted
        raise Waiting(Reason.POLICY_GUARDRAIL, text, ("limit", unit))
