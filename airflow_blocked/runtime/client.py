"""One launch's conversation with the ledger."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from airflow_blocked.core.protocol import Command, Declaration, Done, Go, Order, RetryLater
from airflow_blocked.core.text import one_line
from airflow_blocked.provider import runner
from airflow_blocked.provider.channel import Channel

log = logging.getLogger("airflow_blocked")


class Client:
    def __init__(self, ti: Any, declare: Callable[[], Declaration]) -> None:
        self._ti = ti
        self._channel = Channel(ti.id)
        self._declare = declare
        self._checkpoint: dict[str, Any] | None = None
        self._pushed: dict[str, Any] | None = None
        self.attempt = 1
        self.last_line = ""

    def ask(self, command: Command) -> Order:
        reply = self._channel.ask(command, None if self._checkpoint else self._declare())
        self._checkpoint, self.attempt = reply.checkpoint, reply.attempt
        for line in map(one_line, reply.lines):
            if line != self.last_line:
                log.info("%s", line)
            self.last_line = line
        if isinstance(reply.order, Go | RetryLater):
            # Callbacks see the real budget, and not the spare retries that Airflow was given.
            self._ti.max_tries = self._ti.try_number + reply.retries_left - isinstance(reply.order, Go)
        return reply.order

    def done(self, command: Done) -> None:
        self._channel.tell(command)
        if command.outcome in ("succeeded", "skipped"):
            self.push_checkpoint()

    def push_checkpoint(self) -> None:
        if self._checkpoint is None or self._checkpoint == self._pushed:
            return
        try:
            runner.push_checkpoint(self._ti, self._checkpoint)
            self._pushed = self._checkpoint
        except Exception as error:
            log.warning("The checkpoint could not be copied to XCom. The ledger has it. %s", error)
