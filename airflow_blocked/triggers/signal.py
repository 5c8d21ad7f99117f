"""Waiting for ``airflow blocked signal``."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_blocked.core import values
from airflow_blocked.provider.marks import SIGNAL_TRIGGER


class SignalTrigger(BaseTrigger):
    """Fires with ``{"name": ..., "payload": ...}`` when the named signal is sent to the task's run."""

    def __init__(self, name: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.name = values.name("name", name)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return SIGNAL_TRIGGER, {"name": self.name}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        if self.trigger_id is None:
            raise RuntimeError(
                "SignalTrigger alone needs a running Airflow. In tests use GateOperator or wait_for."
            )
        # A trigger cannot reach the ledger, so the watchdog submits its event.
        yield await asyncio.Future[TriggerEvent]()
