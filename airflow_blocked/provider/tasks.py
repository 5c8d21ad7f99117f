"""What the guard needs from Airflow's operator classes, beyond their public API."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from airflow.providers.standard.decorators.python import _PythonDecoratedOperator as PythonDecoratedOperator
from airflow.sdk import BaseOperator
from airflow.sdk.bases.decorator import DecoratedMappedOperator
from airflow.sdk.bases.decorator import _TaskDecorator as TaskDecorator
from airflow.sdk.bases.operator import OPERATOR_DEFAULTS, get_merged_defaults
from airflow.sdk.definitions._internal.abstractoperator import DEFAULT_RETRIES, DEFAULT_RETRY_DELAY
from airflow.sdk.definitions.mappedoperator import MappedOperator

from airflow_blocked.provider.marks import GUARD_MARK
from airflow_blocked.provider.release import SINCE_3_4, only_some_have

__all__ = [
    "DEFAULT_RETRIES",
    "DEFAULT_RETRY_DELAY",
    "MappedOperator",
    "PythonDecoratedOperator",
    "TaskDecorator",
]

Task = BaseOperator | MappedOperator


def fields_of(task: Task) -> dict[str, Any]:
    """Where a task keeps the arguments of ``BaseOperator``. Changing it changes the task."""
    return task.partial_kwargs if isinstance(task, MappedOperator) else vars(task)


def retries_were_given(task: Task) -> bool:
    """By the task or its ``default_args``, and not by Airflow's configuration."""
    if isinstance(task, DecoratedMappedOperator):
        return "retries" in task.partial_kwargs
    if isinstance(task, MappedOperator):
        # `partial` appends what was not given in the order of the defaults, so one that was is out of place.
        names, usual = list(task.partial_kwargs), list(OPERATOR_DEFAULTS)
        out_of_place = set(names[names.index("retries") :]) & set(usual[: usual.index("retries")])
        return task.retries != DEFAULT_RETRIES or bool(out_of_place)
    return "retries" in task._BaseOperator__init_kwargs  # type: ignore[attr-defined]


def default_args(dag: Any, task_group: Any, own: Any = None) -> Mapping[str, Any]:
    return get_merged_defaults(dag, task_group, None, own)[0]


def takes_argument(operator_class: type, name: str) -> bool:
    initializers = (vars(base).get("__init__") for base in operator_class.__mro__)
    return any(name in getattr(init, "_BaseOperatorMeta__param_names", ()) for init in initializers)


def default_of(operator_class: type, name: str) -> Any:
    initializers = (vars(base)["__init__"] for base in operator_class.__mro__ if "__init__" in vars(base))
    found = (inspect.signature(init).parameters.get(name) for init in initializers)
    return next((each.default for each in found if each and each.default is not each.empty), None)


def marked(renderers: Mapping[str, str]) -> dict[str, str]:
    """``template_fields_renderers`` with the mark by which the server knows a guarded task."""
    return {**renderers, GUARD_MARK: "json"}


def never_runs(task: Task) -> bool:
    return bool(task.inherits_from_empty_operator)


def pokes_in_worker(task: BaseOperator) -> bool:
    """A sensor in poke mode. Asked without importing the sensor's class, which takes time."""
    return getattr(task, "_is_sensor", False) and getattr(task, "mode", None) == "poke"


def loop_around(group: Any) -> str | None:
    """The id of the loop that a task group is, or is in."""
    loop = only_some_have("sdk.definitions._internal.loop").LoopTaskGroup if SINCE_3_4 else ()
    while group is not None and not isinstance(group, loop):
        group = group.parent_group
    return None if group is None else str(group.group_id)


def heed_holds(task: MappedOperator) -> None:
    """Only of a mapped sensor does the scheduler read reschedule requests before an instance's first try."""
    task._is_sensor = True


def link(parent: BaseOperator, child: BaseOperator) -> None:
    """``parent >> child`` within one Dag. Airflow's own hashes all of the Dag's task ids for each edge."""
    parent.downstream_task_ids.add(child.task_id)
    child.upstream_task_ids.add(parent.task_id)
