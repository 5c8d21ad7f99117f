"""An outside system that tasks share."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Protocol, runtime_checkable

from airflow_blocked.core import values
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.core.rules import Limits
from airflow_blocked.core.values import Duration


@runtime_checkable
class Trigger(Protocol):
    """Any Airflow trigger."""

    def serialize(self) -> tuple[str, dict[str, Any]]: ...

    def run(self) -> Any: ...


@dataclass(frozen=True, init=False)
class Dependency:
    """
    An outside system, shared by name across tasks and Dags.

    :param name: Where two Dags give one name different settings, the strictest holds.
    :param probe: A trigger that fires when the system is healthy. Without one, a waiting task tries.
    :param threshold: Outage errors in a row that open the breaker.
    :param recheck: The time between tries while it is open. By default a tenth of the outage so far,
        between 10 seconds and 1 minute.
    :param rate: How often a task may start, such as ``"5/s"``. Starts are evenly spaced.
    :param concurrency: How many tasks may use it at once.
    :param escalation: Who answers for blocks on it.
    """

    name: str
    probe: Trigger | None = field(repr=False)  # Its arguments would be stored with default_args.
    threshold: int
    recheck: timedelta | None
    rate: str | None
    concurrency: int | None
    escalation: Escalation | None
    limits: Limits

    def __init__(
        self,
        name: str,
        probe: Trigger | None = None,
        threshold: int = 3,
        recheck: Duration | None = None,
        rate: str | None = None,
        concurrency: int | None = None,
        escalation: Escalation | None = None,
    ) -> None:
        if probe is not None and (isinstance(probe, type) or not isinstance(probe, Trigger)):
            raise TypeError(f"probe={probe!r} must be an Airflow trigger, such as HttpHealthTrigger(...).")
        limits = Limits(
            threshold=values.count("threshold", threshold, least=1),
            recheck=values.optional_duration("recheck", recheck),
            interval=None if rate is None else values.interval_of_rate("rate", rate),
            concurrency=None if concurrency is None else values.count("concurrency", concurrency, least=1),
        )
        vars(self).update(
            name=values.name("name", name),
            probe=probe,
            threshold=threshold,
            recheck=limits.recheck,
            rate=rate,
            concurrency=concurrency,
            escalation=values.instance("escalation", escalation, Escalation),
            limits=limits,
        )
