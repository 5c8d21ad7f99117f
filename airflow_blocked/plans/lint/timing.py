"""Settings of one node that contradict each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from airflow_blocked.core.rules import PlanRules
from airflow_blocked.core.text import moment, plural, span
from airflow_blocked.plans.faults import Fault
from airflow_blocked.plans.settings import RunningNode, within_limits
from airflow_blocked.plans.spec import NodeSpec
from airflow_blocked.runtime.node import Node


def _limit(node: Node, *, exempt: bool) -> tuple[timedelta, str] | None:
    limits = (
        (node.settings.total_timeout, "its timeout"),
        (None if exempt else node.plan.rules.timeout, "the plan's timeout"),
    )
    return min(((length, f"{name} of {span(length)}") for length, name in limits if length), default=None)


def retries(name: str, node: Node, native_delay: timedelta, *, exempt: bool = False) -> Iterator[Fault]:
    """Only retries that someone has asked for: a short timeout may well cut the default ones off."""
    was_set = node.settings.retry or node.plan.default_retry or node.retries_given
    budget, count = None if exempt else node.plan.rules.retry_budget, node.attempts - 1
    count, delays = count if budget is None else min(count, budget), node.delays or (native_delay,)
    total = sum(delays[:count], timedelta(0)) + delays[-1] * max(count - len(delays), 0)
    if was_set and (limit := _limit(node, exempt=exempt)) and total >= limit[0]:
        text = (
            f"The delays before its {plural(count, 'retry', 'retries')} add up to {span(total)}, "
            f"and {limit[1]} ends it first. Shorten the delays, or allow more time."
        )
        yield Fault("retries_outlast_timeout", name, text)


def fixed_wait(name: str, node: Node, length: timedelta, *, exempt: bool) -> Iterator[Fault]:
    if (limit := _limit(node, exempt=exempt)) and length >= limit[0]:
        yield Fault(
            "endless_wait", name, f"It waits for {span(length)}, and {limit[1]} always ends it first."
        )


def of_plan_node(author: Node, spec: NodeSpec, asks: PlanRules, now: datetime) -> Iterator[Fault]:
    node = within_limits(RunningNode.of(author), spec, asks, None)
    node = replace(node, plan=replace(node.plan, rules=node.plan.rules.tightened(asks)))
    yield from retries(spec.id, node, node.retry.delays[0])
    if spec.deadline and spec.deadline <= now:
        passed = moment(spec.deadline.astimezone(timezone.utc))
        yield Fault("endless_wait", spec.id, f"Its deadline, {passed}, has passed, so it can never run.")
