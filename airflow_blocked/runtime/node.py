"""A guarded task's settings, and what it declares of them to the ledger."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, TypedDict

from airflow_blocked.core import values
from airflow_blocked.core.dependency import Dependency
from airflow_blocked.core.errors import Blocked
from airflow_blocked.core.escalation import Escalation, chain_of
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.rules import UNDO_TASK_ID, Need, NodeRules, ParkMode, PlanRules, strictest
from airflow_blocked.core.states import Reason
from airflow_blocked.core.values import Duration

Classifier = Callable[[BaseException], Blocked | Reason | str | None]

#: Native tries beyond the node's budgets, for those that Airflow fails while the task is parked.
SPARE_TRIES = 5
_DEFAULT_RETRY = Retry()


class NodeOptions(TypedDict, total=False):
    """The settings that every guarded task takes."""

    needs: Dependency | str | Iterable[Dependency | str] | None
    ready: Callable[..., object] | None
    retry: Retry | None
    escalation: Escalation | None
    total_timeout: Duration | None
    max_blocked: Duration | None
    checkpoint_key: str | Callable[..., object] | None
    classify: Classifier | None
    park: ParkMode
    on_divergence: Literal["block", "continue"]


@dataclass(frozen=True)
class NodeSettings:
    needs: tuple[Dependency, ...] = ()
    ready: Callable[..., object] | None = None
    retry: Retry | None = None
    escalation: Escalation | None = None
    total_timeout: timedelta | None = None
    max_blocked: timedelta | None = None
    checkpoint_key: str | Callable[..., object] | None = None
    classify: Classifier | None = None
    park: ParkMode = "auto"
    on_divergence: Literal["block", "continue"] = "block"

    @classmethod
    def parse(cls, options: dict[str, Any]) -> NodeSettings:
        key = options.get("checkpoint_key")
        needs = (Dependency(n) if isinstance(n, str) else n for n in values.several(options.get("needs")))
        return cls(
            needs=tuple({need.name: need for need in map(_dependency, needs)}.values()),
            ready=values.function("ready", options.get("ready")),
            retry=values.instance("retry", options.get("retry"), Retry),
            escalation=values.instance("escalation", options.get("escalation"), Escalation),
            total_timeout=values.optional_duration("total_timeout", options.get("total_timeout")),
            max_blocked=values.optional_duration("max_blocked", options.get("max_blocked")),
            checkpoint_key=key if isinstance(key, str) else values.function("checkpoint_key", key),
            classify=values.function("classify", options.get("classify")),
            park=values.choice("park", options.get("park", "auto"), "auto", "defer", "reschedule"),
            on_divergence=values.choice(
                "on_divergence", options.get("on_divergence", "block"), "block", "continue"
            ),
        )


def _dependency(need: object) -> Dependency:
    if not isinstance(need, Dependency):
        raise TypeError(f"needs holds {need!r}. Give a Dependency(...), or its name.")
    return need


@dataclass(frozen=True)
class PlanSettings:
    rules: PlanRules = field(default_factory=PlanRules)
    default_retry: Retry | None = None
    escalation: Escalation | None = None


@dataclass(frozen=True)
class Node:
    """All that the author has said of one task, in our terms and in Airflow's."""

    settings: NodeSettings
    plan: PlanSettings
    #: Only a plan guards it.
    adopted: bool
    #: Airflow's ``retries``, and whether the author gave it or Airflow's ``retry_delay``.
    own_retries: int
    retries_given: bool
    delay_given: bool
    #: Airflow retries it with no worker, where no guard could hold it to its budget.
    starts_from_trigger: bool = False

    @property
    def may_run_again(self) -> bool:
        return not self.adopted or self.plan.default_retry is not None

    @property
    def retry(self) -> Retry:
        return self.settings.retry or self.plan.default_retry or _DEFAULT_RETRY

    @property
    def attempts(self) -> int:
        own = not self.settings.retry and (self.retries_given or not self.may_run_again)
        return self.own_retries + 1 if own else self.retry.attempts

    @property
    def delays(self) -> tuple[timedelta, ...]:
        """Empty where Airflow's own hold."""
        keeps_own = self.adopted and (self.retries_given or not self.may_run_again)
        return () if not self.settings.retry and (self.delay_given or keeps_own) else self.retry.delays

    @property
    def native_retries(self) -> int:
        return self.attempts - 1 + (0 if self.starts_from_trigger else self.retry.crashes + SPARE_TRIES)

    def rules(self, task: Any, others: Iterable[Node]) -> NodeRules:
        settings, retry = self.settings, self.retry
        return NodeRules(
            attempts=self.attempts,
            delays=self.delays,
            native_delay=task.retry_delay,
            jitter=retry.jitter,
            crashes=retry.crashes,
            on_fatal=retry.on_fatal,
            adopted=not self.may_run_again,
            exempt=bool(task.is_teardown),
            undoes=task.task_id == UNDO_TASK_ID and self.plan.rules.compensate,
            capped=bool(task.max_active_tis_per_dag or task.max_active_tis_per_dagrun),
            has_ready=settings.ready is not None,
            total_timeout=settings.total_timeout,
            max_blocked=settings.max_blocked,
            park=settings.park,
            owner=str(task.owner),
            escalation=chain_of(settings.escalation),
            needs=self._needs(others)
            if settings.needs
            else tuple(Need(c, inferred=True) for c in connection_ids(task)),
        )

    def _needs(self, others: Iterable[Node]) -> tuple[Need, ...]:
        in_dag = [need for other in (self, *others) for need in other.settings.needs]
        return tuple(
            Need(
                name=need.name,
                limits=strictest(other.limits for other in in_dag if other.name == need.name),
                has_probe=need.probe is not None,
                escalation=chain_of(need.escalation),
            )
            for need in self.settings.needs
        )


def connection_ids(task: Any) -> list[str]:
    fields = getattr(task, "__dict__", {})
    return sorted({v for name, v in fields.items() if name.endswith("conn_id") and v and isinstance(v, str)})
