"""The author's settings as plain data: what a worker declares, and the ledger decides by."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

UNDO_TASK_ID = "blocked_compensate"

ParkMode = Literal["auto", "defer", "reschedule"]


class Level(Struct, frozen=True):
    owner: str
    sla: timedelta
    notifiers: int = 0


class Chain(Struct, frozen=True):
    """An escalation, first level first."""

    key: str
    levels: tuple[Level, ...]
    notify_after: timedelta = timedelta(0)

    @property
    def heard(self) -> bool:
        return any(level.notifiers for level in self.levels)


class Limits(Struct, frozen=True, omit_defaults=True):
    """The settings of a dependency."""

    threshold: int = 3
    recheck: timedelta | None = None
    interval: timedelta | None = None
    concurrency: int | None = None


def strictest(declared: Iterable[Limits]) -> Limits:
    """The settings that call the dependency least."""
    every = list(declared) or [Limits()]
    return Limits(
        threshold=min(each.threshold for each in every),
        recheck=max((each.recheck for each in every if each.recheck), default=None),
        interval=max((each.interval for each in every if each.interval), default=None),
        concurrency=min((each.concurrency for each in every if each.concurrency), default=None),
    )


class Need(Struct, frozen=True, omit_defaults=True):
    """One node's use of a dependency."""

    name: str
    limits: Limits = Limits()
    #: Taken from the operator's connection id, and so shared only within its Dag.
    inferred: bool = False
    has_probe: bool = False
    escalation: Chain | None = None


class PlanRules(Struct, frozen=True, omit_defaults=True):
    retry_budget: int | None = None
    timeout: timedelta | None = None
    fail_fast: bool = False
    on_exhausted: Literal["fail", "block"] = "fail"
    escalation: Chain | None = None
    limits: dict[str, Decimal] = {}
    compensate: bool = False
    max_generations: int = 100

    def tightened(self, asked: PlanRules | None, since_start: timedelta = timedelta(0)) -> PlanRules:
        """With what a plan given as data asks for, where that is stricter. Its timeout begins later."""
        if asked is None:
            return self
        budgets = (each for each in (self.retry_budget, asked.retry_budget) if each is not None)
        limits = {unit: min(amount, self.limits.get(unit, amount)) for unit, amount in asked.limits.items()}
        return replace(
            self,
            retry_budget=min(budgets, default=None),
            timeout=min(
                filter(None, (self.timeout, asked.timeout and asked.timeout + since_start)), default=None
            ),
            fail_fast=self.fail_fast or asked.fail_fast,
            limits={**self.limits, **limits},
        )


class NodeRules(Struct, frozen=True, omit_defaults=True):
    attempts: int = 1
    #: Empty where Airflow's own ``retry_delay`` holds.
    delays: tuple[timedelta, ...] = ()
    native_delay: timedelta = timedelta(0)
    jitter: float = 0.0
    crashes: int = 3
    on_fatal: Literal["fail", "block"] = "fail"
    #: The author has not said that the body may run again, so every run of it costs an attempt.
    adopted: bool = False
    #: A teardown, which no limit of the plan may stop.
    exempt: bool = False
    #: The task that undoes a failed plan. It never gives up without asking.
    undoes: bool = False
    #: Airflow counts its parked instances against a limit on those that are active.
    capped: bool = False
    has_ready: bool = False
    total_timeout: timedelta | None = None
    max_blocked: timedelta | None = None
    park: ParkMode = "auto"
    owner: str = "airflow"
    escalation: Chain | None = None
    needs: tuple[Need, ...] = ()
    deadline: datetime | None = None
    #: Its id in a ``run_plan``.
    name: str | None = None
    #: What its plan, which was given as data, asks of the whole run.
    asks: PlanRules | None = None
    #: The tasks that need not run again in a generation that it starts.
    keeps: tuple[str, ...] = ()
