"""Real triggers, each run up to its next ``asyncio.sleep`` and held until the clock gets there."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from unittest.mock import patch

from airflow._shared.timezones.timezone import utcnow
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.trigger import Trigger
from airflow.sdk.module_loading import import_string
from airflow.triggers.base import TriggerEvent
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_blocked.core.address import Address
from airflow_blocked.provider.marks import SIGNAL_TRIGGER
from airflow_blocked.provider.sandbox.api import NotSimulated

#: The real seconds that a trigger may take over one look.
_PATIENCE = 30


@dataclass
class _Running:
    trigger: Any
    since: datetime
    until: datetime
    task: asyncio.Task[Any] | None = None
    asleep: asyncio.Event = field(default_factory=asyncio.Event)
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Triggerer:
    """
    :param connect: Gives a task's trigger its line to Airflow.
    :param scripted: Whether a task's trigger fires, where a script decides that in its place.
    """

    def __init__(
        self,
        connect: Callable[[Address], AbstractContextManager[object]],
        scripted: Callable[[Address], bool | None],
    ) -> None:
        self._connect = connect
        self._scripted = scripted
        self._loop = asyncio.new_event_loop()
        self._running: dict[int, _Running] = {}

    def poll(self) -> bool:
        """True if a task has been woken."""
        query = select(Trigger, TI).join(TI, TI.trigger_id == Trigger.id)
        with create_session() as session:
            rows = session.execute(
                query.where(TI.state == "deferred", Trigger.classpath != SIGNAL_TRIGGER)
            ).all()
        for trigger_id in self._running.keys() - {row.id for row, _ in rows}:
            self._drop(trigger_id)
        has_woken = False
        for row, ti in rows:
            try:
                if (fires := self._scripted(Address.of(ti))) is None:
                    event = self._look(row, ti)
                else:
                    event = TriggerEvent({"fired": True}) if fires else None
            except NotSimulated:
                raise
            except Exception as error:
                Trigger.submit_failure(row.id, error)
                has_woken = True
            else:
                if event:
                    Trigger.submit_event(row.id, event)
                    has_woken = True
        return has_woken

    def _look(self, row: Trigger, ti: TI) -> TriggerEvent | None:
        with self._connect(Address.of(ti)):
            if row.id not in self._running:
                trigger = import_string(row.classpath)(**row.kwargs)
                self._running[row.id] = _Running(trigger, utcnow(), utcnow())
            running = self._running[row.id]
            return self._loop.run_until_complete(_step(running)) if running.until <= utcnow() else None

    def sleeps(self) -> list[tuple[datetime, datetime]]:
        """Since when, and until when, each trigger sleeps."""
        return [(each.since, each.until) for each in self._running.values()]

    def moments(self) -> list[datetime]:
        """The times that Airflow's temporal triggers wait for."""
        named = (getattr(each.trigger, "moment", None) for each in self._running.values())
        return [each for each in named if isinstance(each, datetime)]

    def _drop(self, trigger_id: int) -> None:
        if task := self._running.pop(trigger_id).task:
            task.cancel()
            self._loop.run_until_complete(asyncio.wait([task]))

    def close(self) -> None:
        for trigger_id in list(self._running):
            self._drop(trigger_id)
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()


async def _first_event(trigger: Any) -> Any:
    try:
        async for event in trigger.run():
            return event
        raise RuntimeError(f"{type(trigger).__name__} ended with no event.")
    finally:
        await trigger.cleanup()


async def _step(running: _Running) -> TriggerEvent | None:
    real_sleep = asyncio.sleep

    async def sleep(delay: float, result: Any = None) -> Any:
        if delay <= 0 or asyncio.current_task() is not running.task:
            return await real_sleep(delay, result)
        running.since, running.until = utcnow(), utcnow() + timedelta(seconds=delay)
        running.woken.clear()
        running.asleep.set()
        await running.woken.wait()
        return result

    running.asleep.clear()
    running.woken.set()
    task = running.task = running.task or asyncio.create_task(_first_event(running.trigger))
    asleep = asyncio.create_task(running.asleep.wait())
    with patch.object(asyncio, "sleep", sleep):
        done, _ = await asyncio.wait([task, asleep], timeout=_PATIENCE, return_when=asyncio.FIRST_COMPLETED)
    asleep.cancel()
    if not done:
        raise NotSimulated(
            f"{type(running.trigger).__name__} has not fired or called asyncio.sleep in {_PATIENCE} real "
            "seconds. A simulation can only run triggers that poll."
        )
    return task.result() if task.done() else None
