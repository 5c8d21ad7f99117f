"""The triggers that the guard parks tasks on."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from datetime import datetime, timezone
from typing import Any

from airflow.sdk.module_loading import import_string
from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_blocked.provider.redaction import safe_text

# Triggers report their failures in an event, under these names by convention.
_FAILED = ("error", "failed", "failure", "timeout")


class TimerTrigger(BaseTrigger):
    """A parked task's own timer. While the watchdog runs, it takes this away and wakes the task itself."""

    def __init__(self, at: datetime) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.at = at

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.TimerTrigger", {"at": self.at}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while (left := self.at.timestamp() - datetime.now(timezone.utc).timestamp()) > 0:
            await asyncio.sleep(min(left, 60))
        yield TriggerEvent({})


class ProbeTrigger(BaseTrigger):
    """Runs another trigger and says only whether it fired, so that it can neither end nor fail the task."""

    def __init__(self, classpath: str, kwargs: dict[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.classpath = classpath
        self.kwargs = kwargs

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ProbeTrigger", {"classpath": self.classpath, "kwargs": self.kwargs}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent(await self.outcome())

    async def outcome(self) -> dict[str, Any]:
        try:
            probe = import_string(self.classpath)(**self.kwargs)
            if self.task_instance:
                probe.task_instance = self.task_instance
            try:
                event = await anext(probe.run(), None)
            finally:
                await probe.cleanup()
        except Exception as error:
            return {"error": safe_text(f"{type(error).__name__}: {error}")}
        if event is None:
            return {"error": f"{self.classpath} ended with no event."}
        payload = event.payload
        status = (
            payload.get("status")
            if isinstance(payload, Mapping)
            else getattr(event, "task_instance_state", None)
        )
        if status in _FAILED:
            return {"error": safe_text(f"{self.classpath} reported {payload}")}
        return {"fired": True}
