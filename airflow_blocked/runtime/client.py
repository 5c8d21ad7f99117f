"""One launch's conversation with the ledger."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from airflow_blocked.core.protocol import (
    Command,
    Declaration,
    Delivered,
    Done,
    Go,
    Letter,
    Order,
    RetryLater,
    Sync,
)
from airflow_blocked.core.text import one_line
from airflow_blocked.provider import runner
from airflow_blocked.provider.channel import Channel, LedgerRefused, LedgerUnreachable
from airflow_blocked.runtime.memory import Memory

log = logging.getLogger("airflow_blocked")

#: The seconds between two batches. A kill loses at most this much, and the time that one takes to send.
FLUSH_EVERY = 0.5


class Client:
    def __init__(
        self, ti: Any, declare: Callable[[], Declaration], send: Callable[[Letter], Delivered]
    ) -> None:
        self._ti = ti
        self._channel = Channel(ti.id)
        self._declare = declare
        self._send = send
        self._lock = threading.RLock()
        self._checkpoint: dict[str, Any] | None = None
        self._pushed: dict[str, Any] | None = None
        self._has_journal = self._reply_when_done = self._may_end_quietly = False
        self._flusher: threading.Thread | None = None
        self._flushed_at = time.monotonic()
        self._memory = Memory()
        self.attempt = 1
        self.last_line = ""
        #: The plan's limit that is spent, and when that was last asked.
        self.exhausted: tuple[str, str] | None = None
        self.heard_at = 0.0
        #: A letter is for an escalation that only a run of the body can make.
        self.needs_body = False

    def memory(self) -> Memory:
        """Read from the ledger when it is first needed, so that a task with no steps pays nothing."""
        if self._has_journal:
            with self._lock:
                after: int | None = 0
                while self._has_journal and after is not None:
                    self._memory.load(page := self._channel.read_journal(after))
                    after = page.more_after
                if self._has_journal:
                    self._memory.rewind()
                self._has_journal = False
        return self._memory

    @property
    def must_load(self) -> bool:
        return self._has_journal

    @property
    def unloaded_memory(self) -> Memory:
        return self._memory

    def _turn_to_speak(self) -> AbstractContextManager[object]:
        if runner.holds_up_a_request():
            raise RuntimeError(
                "This call would block the event loop while another coroutine waits for Airflow. "
                "Make the step or effect async, or use `await asyncio.to_thread(...)`."
            )
        return self._lock

    def tell(self, command: Command) -> None:
        with self._turn_to_speak():
            self._channel.tell(command, batches=self._memory.batches())
            self._note_sent()

    def ask(self, command: Command) -> Order:
        with self._turn_to_speak():
            is_first = self._checkpoint is None
            reply = self._channel.ask(command, self._declare() if is_first else None, self._memory.batches())
            self._note_sent()
            self._checkpoint, self.attempt = reply.checkpoint or self._checkpoint, reply.attempt
            self.exhausted, self.heard_at = reply.exhausted, time.monotonic()
        for line in map(one_line, reply.lines):
            if line != self.last_line:
                log.info("%s", line)
            self.last_line = line
        order = reply.order
        if isinstance(order, Go):
            self._has_journal = order.has_journal and self._memory.is_blank
            self._reply_when_done = self._reply_when_done or order.expects_mail
            self._may_end_quietly = is_first and order.may_end_quietly and not order.has_journal
            self._memory.rewind()
        if isinstance(order, Go | RetryLater):
            # Callbacks see the real budget, and not the spare retries that Airflow was given.
            self._ti.max_tries = self._ti.try_number + reply.retries_left - isinstance(order, Go)
        self.needs_body = False
        for letter in reply.mail:
            receipt = self._send(letter)
            self.needs_body = self.needs_body or receipt.needs_body
            with suppress(LedgerRefused, LedgerUnreachable):  # Then it is sent again, with the same id.
                self.tell(receipt)
        return order

    def _note_sent(self) -> None:
        self._memory.arrived()
        self._may_end_quietly = False
        self._flushed_at = time.monotonic()

    def flush_soon(self) -> None:
        """Never blocks on the ledger, but in a test run."""
        if runner.is_in_process():
            # There a command from another thread would break whatever the body is asking of Airflow.
            if time.monotonic() - self._flushed_at > FLUSH_EVERY:
                self.tell(Sync())
        elif self._flusher is None:
            self._flusher = threading.Thread(
                target=self._flush_in_background, name="blocked-flush", daemon=True
            )
            self._flusher.start()

    def _flush_in_background(self) -> None:
        with suppress(LedgerRefused):
            while True:
                time.sleep(FLUSH_EVERY)
                with suppress(LedgerUnreachable):
                    if self._memory.has_news:
                        self.tell(Sync())

    def checkpoint_has_changed(self) -> None:
        self._reply_when_done = True

    def done(self, command: Done) -> None:
        if self._reply_when_done:
            self.ask(command)
        elif command.outcome != "succeeded" or not self._may_end_quietly or self._memory.has_news:
            self.tell(command)
        if command.outcome in ("succeeded", "skipped"):
            self.push_checkpoint()

    def push_checkpoint(self) -> None:
        if self._checkpoint is None or self._checkpoint == self._pushed or runner.has_plain_xcom():
            return
        try:
            runner.push_checkpoint(self._ti, self._checkpoint)
            self._pushed = self._checkpoint
        except Exception as error:
            log.warning("The checkpoint could not be copied to XCom. The ledger has it. %s", error)
