"""The one worker. It runs each launch with the script's faults in the way of the author's code."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any
from unittest.mock import patch

from sqlalchemy import select

from airflow_blocked.core.address import Address
from airflow_blocked.core.event import BlockEvent
from airflow_blocked.core.text import task_label
from airflow_blocked.ledger.tables import Node, Plan
from airflow_blocked.operators.policy import policy_of
from airflow_blocked.provider import notifying
from airflow_blocked.provider.sandbox import worker
from airflow_blocked.runtime import observer
from airflow_blocked.testing.result import Entry
from airflow_blocked.testing.script import Script
from airflow_blocked.testing.stage import Stage

#: No two things happen at the same instant, as the ledger tells their order by the clock.
_REQUEST = timedelta(milliseconds=1)
_LAUNCH = timedelta(milliseconds=50)


class Launcher:
    def __init__(self, stage: Stage, script: Script, end: datetime, *, notify: bool) -> None:
        self._stage = stage
        self._script = script
        self._end = end
        self._send = notifying.send if notify else None
        self.messages: dict[str, BlockEvent] = {}
        self.entries: list[Entry] = []

    def line_for(self, address: Address) -> worker.Line:
        return worker.Line(self._stage.api, address, lambda: self._stage.clock.advance(_REQUEST))

    def launch(self, address: Address) -> None:
        stage = self._stage
        self._line = self.line_for(address)
        stage.clock.advance(_LAUNCH)
        with (
            patch.multiple(observer, around_body=self._around_body, around_call=self._around_call),
            patch.object(notifying, "send", self._notify),
            stage.clock.sleeping_by(self._sleep),
        ):
            error = worker.launch(stage.api, stage.dag, self._line)
        if self._line.is_dead and stage.clock.now < self._end:
            stage.scheduler.lose(address)
        elif error and not policy_of(stage.dag.get_task(address[2])):
            self._note(f"Raised {error!r}.")  # The ledger has no word of an unguarded task.

    @property
    def _label(self) -> str:
        return task_label(self._line.address.task_id, self._line.address.map_index)

    def _note(self, text: str) -> None:
        self.entries.append((self._stage.clock.now, self._label, text))

    def _kill(self, text: str) -> None:
        self._note(text)
        self._line.kill()

    def _around_body(self) -> AbstractContextManager[None]:
        _, run_id, task_id, map_index = self._line.address
        its_node = (Plan.run_id == run_id, Node.task_id == task_id, Node.map_index == map_index)
        with self._stage.begin() as tx:
            rules = tx.session.scalars(select(Node.rules).join(Plan).where(*its_node)).one()
        aliases = [task_id, self._label, *(need.name for need in rules.needs)]
        return self._script.around(rules.name or task_id, aliases, self._kill)

    def _around_call(self, function: Any) -> AbstractContextManager[None]:
        if self._line.is_dead:
            self._line.kill()  # The author's code has swallowed the kill.
        return self._script.around(getattr(function, "__name__", type(function).__name__), (), self._kill)

    def _notify(
        self, notifiers: Sequence[Any], event: BlockEvent, *args: Any, **kwargs: Any
    ) -> list[str | None]:
        self.messages.setdefault(event.id, event)
        return self._send(notifiers, event, *args, **kwargs) if self._send else [None] * len(notifiers)

    def _sleep(self, seconds: float) -> None:
        clock = self._stage.clock
        worker.spend_timeout(
            seconds, lambda passed: clock.advance(min(timedelta(seconds=passed), self._end - clock.now))
        )
        if clock.now >= self._end:
            self._line.kill()
