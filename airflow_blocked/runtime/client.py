"""One launch's conversation with the ledger."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from decimal import Decimal
from typing import Any

from airflow_blocked.core.protocol import (
    BeginEffect,
    Command,
    Declaration,
    Delivered,
    Done,
    EndEffect,
    Go,
    JournalPage,
    Letter,
    Order,
    RetryLater,
    Sync,
)
from airflow_blocked.core.text import one_line
from airflow_blocked.provider import runner
from airflow_blocked.provider.channel import Channel, LedgerRefused, LedgerUnreachable
from airflow_blocked.runtime.buffer import JournalBuffer

log = logging.getLogger("airflow_blocked")

#: The seconds between two batches. A kill loses at most this much, and the time that one takes to send.
FLUSH_EVERY = 0.5
#: The seconds after which other tasks may have spent the plan's limits.
_LIMITS_FRESH_FOR = 1.0


def _may_carry_calls(command: Command) -> bool:
    """An effect is not kept waiting for the call history, which goes with a later batch."""
    return not isinstance(command, BeginEffect | EndEffect)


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
        self._reply_when_done = self._may_end_quietly = False
        self._flusher: threading.Thread | None = None
        self._flushed_at = time.monotonic()
        self.buffer = JournalBuffer()
        #: The ledger has a journal, receipts or a last generation's state for this node.
        self.has_journal = False
        #: What this launch may spend in all, of each limit, as the ledger last knew.
        self._allowance: dict[str, Decimal] = {}
        self._clock_offset = 0.0
        self.attempt, self.retries_left = 1, 0
        self.last_line = ""
        #: The plan's limit that is spent, and a sentence that says so.
        self.exhausted: tuple[str, str] | None = None
        self._heard_at = 0.0
        #: A letter is for an escalation that only a run of the body can make.
        self.needs_body = False

    def now(self) -> float:
        """By the ledger's clock, in seconds since 1970."""
        return time.monotonic() + self._clock_offset

    def read_journal(self) -> JournalPage:
        if self.buffer.has_news:
            self.tell(Sync())
        if not self.has_journal:
            return JournalPage()
        with self._lock:
            pages = [self._channel.read_journal(0)]
            while (after := pages[-1].more_after) is not None:
                pages.append(self._channel.read_journal(after))
        whole = pages[-1]
        whole.batches = [batch for page in pages for batch in page.batches]
        whole.format1_batches = [batch for page in pages for batch in page.format1_batches]
        return whole

    @property
    def has_limits(self) -> bool:
        return bool(self._allowance)

    def left(self) -> dict[str, Decimal]:
        charged = self.buffer.charged
        return {unit: amount - charged.get(unit, 0) for unit, amount in self._allowance.items()}

    @property
    def is_out_of_date(self) -> bool:
        return self.has_limits and time.monotonic() - self._heard_at > _LIMITS_FRESH_FOR

    @property
    def limits_are_stale(self) -> bool:
        return self.is_out_of_date or (not self.exhausted and min(self.left().values(), default=1) <= 0)

    def refresh_limits(self) -> None:
        with self._turn_to_speak():
            if self.limits_are_stale:  # Another thread may have asked meanwhile.
                self.ask(Sync())

    def _turn_to_speak(self) -> AbstractContextManager[object]:
        if runner.holds_up_a_request():
            raise RuntimeError(
                "This call would block the event loop while another coroutine waits for Airflow. "
                "Make the step or effect async, or use `await asyncio.to_thread(...)`."
            )
        return self._lock

    def tell(self, command: Command) -> None:
        with self._turn_to_speak():
            batches, _ = self.buffer.batches(with_calls=_may_carry_calls(command))
            self._channel.tell(command, batches=batches)
            self._note_sent(bool(batches))

    def ask(self, command: Command) -> Order:
        with self._turn_to_speak():
            is_first = self._checkpoint is None
            batches, charged = self.buffer.batches(with_calls=_may_carry_calls(command))
            reply = self._channel.ask(command, self._declare() if is_first else None, batches)
            self._note_sent(bool(batches))
            self._checkpoint, self.attempt = reply.checkpoint or self._checkpoint, reply.attempt
            self.retries_left = reply.retries_left
            self.exhausted, self._heard_at = reply.exhausted, time.monotonic()
            self._allowance = {unit: left + charged.get(unit, 0) for unit, left in reply.left.items()}
        for line in map(one_line, reply.lines):
            if line != self.last_line:
                log.info("%s", line)
            self.last_line = line
        order = reply.order
        if isinstance(order, Go):
            self.has_journal, self._clock_offset = order.has_journal, order.now.timestamp() - self._heard_at
            self._reply_when_done = self._reply_when_done or order.expects_mail
            self._may_end_quietly = is_first and order.may_end_quietly and not order.has_journal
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

    def _note_sent(self, had_batches: bool) -> None:
        self.buffer.arrived()
        self.has_journal = self.has_journal or had_batches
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
                    if self.buffer.has_news:
                        self.tell(Sync())

    def checkpoint_has_changed(self) -> None:
        self._reply_when_done = True

    def done(self, command: Done) -> None:
        if self._reply_when_done:
            self.ask(command)
        elif command.outcome != "succeeded" or not self._may_end_quietly or self.buffer.has_news:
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
