"""A node's settings: the plan's wishes, within the author's limits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any

import msgspec

from airflow_blocked.core import values
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.rules import NodeRules, PlanRules
from airflow_blocked.core.values import Duration
from airflow_blocked.plans.spec import NodeSpec, RetrySpec
from airflow_blocked.plans.toolbox import Toolbox
from airflow_blocked.runtime.node import Node


@dataclass(frozen=True, kw_only=True)
class RunningNode(Node):
    """A node whose settings are completed in the worker, after Airflow has been given its retries."""

    given_retries: int
    #: Further fields of its ``NodeRules``.
    more_rules: Mapping[str, Any]

    @classmethod
    def of(cls, parsed: Node, **more_rules: Any) -> RunningNode:
        known = {field.name: getattr(parsed, field.name) for field in fields(Node)}
        return cls(**known, given_retries=parsed.native_retries, more_rules=more_rules)

    @property
    def native_retries(self) -> int:
        return self.given_retries

    def rules(self, task: Any, others: Iterable[Node]) -> NodeRules:
        return msgspec.structs.replace(super().rules(task, others), **self.more_rules)


def within_limits(node: RunningNode, spec: NodeSpec, asks: PlanRules, toolbox: Toolbox | None) -> RunningNode:
    """``node`` holds what the author has set."""
    own, named = node.settings, {}
    if toolbox:
        needs = {
            need.name: need for need in (*(toolbox.dependencies[name] for name in spec.needs), *own.needs)
        }
        escalation = toolbox.escalations[spec.escalation] if spec.escalation is not None else own.escalation
        named = {"needs": tuple(needs.values()), "escalation": escalation}
    settings = replace(
        own,
        retry=_retry(node, spec.retry) if spec.retry else own.retry,
        total_timeout=_shorter(own.total_timeout, spec.timeout),
        max_blocked=_shorter(own.max_blocked, spec.max_blocked),
        **named,  # type: ignore[arg-type]
    )
    # The ledger applies the rest of what is asked. The worker must know that there are limits to watch.
    plan = replace(node.plan, rules=node.plan.rules.tightened(PlanRules(limits=asks.limits)))
    more_rules = {**node.more_rules, "asks": asks, "deadline": spec.deadline}
    return replace(node, settings=settings, plan=plan, more_rules=more_rules)


def _shorter(limit: timedelta | None, asked: Duration | None) -> timedelta | None:
    return min(filter(None, (limit, values.optional_duration("timeout", asked))), default=None)


def _retry(author: Node, asked: RetrySpec) -> Retry:
    base, has_policy = author.retry, bool(author.settings.retry or author.plan.default_retry)
    usual = author.delays or base.delays
    attempts = asked.attempts or author.attempts
    crashes = base.crashes if asked.crashes is None else asked.crashes
    jitter = base.jitter if asked.jitter is None else asked.jitter
    delays = [values.duration("delays", each, allow_zero=True) for each in asked.delays or usual]
    if has_policy or author.retries_given:
        attempts = min(attempts, author.attempts)
    if has_policy:
        crashes, jitter = min(crashes, base.crashes), min(jitter, base.jitter)
        delays = [max(delay, min(usual)) for delay in delays]
    on_fatal = "block" if asked.on_fatal == "block" else base.on_fatal
    return Retry(attempts, delays, jitter, crashes, base.non_retryable, on_fatal)
