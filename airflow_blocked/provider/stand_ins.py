"""What Airflow's own objects count as, in the input of a step or an effect."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from airflow.sdk import DAG, BaseHook, BaseOperator, XComArg
from airflow.sdk.api.datamodels._generated import DagRun
from airflow.sdk.definitions.mappedoperator import MappedOperator
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence

from airflow_blocked.core.replay import clients
from airflow_blocked.core.replay.inputs import StandIn

#: They say where a call is made, and not what it is given.
_SURROUNDINGS = (task_runner.RuntimeTaskInstance, BaseOperator, MappedOperator, DAG, DagRun)


def is_task_instance(value: object) -> bool:
    return task_runner.RuntimeTaskInstance in type(value).__mro__  # Faster than pydantic's isinstance.


def is_operator(value: object) -> bool:
    return BaseOperator in type(value).__mro__


def stand_in(value: Any) -> StandIn | None:
    way = _way_for(type(value))  # type: ignore[arg-type]
    return way(value) if way else None


@lru_cache(1024)
def _way_for(kind: type) -> Callable[[Any], StandIn | None] | None:
    if issubclass(kind, _SURROUNDINGS):
        return lambda value: StandIn()
    if issubclass(kind, dict):
        return _of_context
    if issubclass(kind, XComArg):
        return lambda value: StandIn(str(value))
    if issubclass(kind, LazyXComSequence):
        # The task that they come from has dropped every step if it has run again.
        return lambda value: StandIn(str(value._xcom_arg))
    return _of_hook if issubclass(kind, BaseHook) else None


def _of_context(value: dict[Any, Any]) -> StandIn | None:
    """Airflow's context, perhaps with further keyword arguments in it."""
    if not (is_task_instance(value.get("ti")) and "macros" in value):
        return None
    from airflow.sdk.definitions.context import KNOWN_CONTEXT_KEYS

    return StandIn({name: each for name, each in value.items() if name not in KNOWN_CONTEXT_KEYS})


def _of_hook(hook: Any) -> StandIn:
    """What else it was made with tells it apart only within a launch, as a hook fills that in as it goes."""
    fields = vars(hook)
    conn_ids = {name: each for name, each in fields.items() if name.endswith("conn_id")}
    made_with = {
        name: fields[name]
        for name in clients.parameters(type(hook))  # type: ignore[arg-type]
        if isinstance(fields.get(name), str | int | float)
    }
    return StandIn([type(hook).__qualname__, conn_ids], made_with)
