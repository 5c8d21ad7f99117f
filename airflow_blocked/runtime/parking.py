"""Carrying out the ledger's order to park."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.sdk.exceptions import AirflowRescheduleException, TaskAwaitingInput, TaskDeferred
from airflow.sdk.serde import serialize

from airflow_blocked.core.dependency import Trigger
from airflow_blocked.core.protocol import Park
from airflow_blocked.runtime.node import Node
from airflow_blocked.triggers.credential import CredentialTrigger
from airflow_blocked.triggers.parking import ProbeTrigger, TimerTrigger

#: How long a worker runs a trigger itself, where no triggerer can.
INLINE_WATCH = timedelta(seconds=5)


def probe_for(order: Park, node: Node, until: object) -> ProbeTrigger | None:
    """The trigger that this task holds for its cause. Raises if it cannot be serialized."""
    trigger = until if order.watch == "trigger" else None
    if order.watch == "probe":
        trigger = next(need.probe for need in node.settings.needs if need.name == order.dependency)
    elif order.watch == "credential":
        trigger = CredentialTrigger(
            connections=[each.name for each in order.credentials if each.kind == "connection"],
            variables=[each.name for each in order.credentials if each.kind == "variable"],
            changed=True,
            baseline=order.credential_hash,
        )
    if not isinstance(trigger, Trigger):
        return None
    classpath, kwargs = trigger.serialize()
    serialize(kwargs)
    return ProbeTrigger(classpath, kwargs)


def watch_inline(probe: ProbeTrigger) -> Mapping[str, Any] | None:
    try:
        return asyncio.run(asyncio.wait_for(probe.outcome(), INLINE_WATCH.total_seconds()))
    except asyncio.TimeoutError:
        return None


def signal_for(order: Park, probe: ProbeTrigger | None, method_name: str) -> BaseException:
    """What to raise to give up the worker."""
    at = datetime.now(timezone.utc) + order.wait
    if order.mode == "reschedule":
        return AirflowRescheduleException(at)
    if order.mode == "await_input":
        return TaskAwaitingInput(method_name=method_name, timeout=order.wait)
    return TaskDeferred(trigger=probe or TimerTrigger(at), method_name=method_name, timeout=order.wait)
