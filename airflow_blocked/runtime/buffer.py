"""What a launch has yet to tell the ledger. It is sent in batches, with the next command."""

from __future__ import annotations

import threading
from collections import deque
from decimal import Decimal
from uuid import uuid4

from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.protocol import MAX_CALL_RECORDS, Batch, CallRecord
from airflow_blocked.core.replay import journal
from airflow_blocked.core.replay.journal import Entry, Outcome, Saved
from airflow_blocked.core.values import added

_BATCH_BYTES = 2**20


class JournalBuffer:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        #: All that this launch has spent.
        self.charged: dict[str, Decimal] = {}
        self._in_flight: list[Batch] = []
        self._calls: deque[CallRecord] = deque(maxlen=MAX_CALL_RECORDS)
        self._empty()

    def _empty(self) -> None:
        self._entries: list[Entry] = []
        self._cursors: dict[str, str] = {}
        self._artifacts: list[str] = []
        self._spent: dict[str, Decimal] = {}
        self._bytes = 0
        self._progress = False

    def write(self, entry: Entry) -> None:
        with self._lock:
            if type(entry) is Saved:
                self._cursors[digest(entry.key)] = entry.value
            else:
                self._entries.append(entry)
                self._bytes += len(entry.value) + 150 if type(entry) is Outcome else 150

    def note_call(self, record: CallRecord) -> None:
        with self._lock:
            last = self._calls[-1] if self._calls else None
            is_alike = last and (last.name, last.outcome, last.note) == (
                record.name,
                record.outcome,
                record.note,
            )
            if last and is_alike and last.replayed and record.replayed:
                last.count += 1
            else:
                self._calls.append(record)

    def note_progress(self) -> None:
        with self._lock:
            self._progress = True

    def add_artifact(self, uri: str) -> None:
        with self._lock:
            self._artifacts.append(uri)

    def charge(self, amounts: dict[str, Decimal]) -> None:
        with self._lock:
            self._spent, self.charged = added(self._spent, amounts), added(self.charged, amounts)

    @property
    def _has_unsent(self) -> bool:
        return bool(self._entries or self._cursors or self._artifacts or self._spent or self._progress)

    @property
    def has_news(self) -> bool:
        return self._has_unsent or bool(self._calls or self._in_flight)

    @property
    def is_urgent(self) -> bool:
        return bool(self._spent) or self._bytes > _BATCH_BYTES

    def batches(self, *, with_calls: bool) -> tuple[tuple[Batch, ...], dict[str, Decimal]]:
        """All that the ledger is not known to have, and what had been spent by then."""
        with self._lock:
            calls = list(self._calls) if with_calls else []
            if self._has_unsent or calls:
                batch = Batch(
                    id=uuid4().hex,
                    entries=journal.write(self._entries) if self._entries else None,
                    cursors=self._cursors,
                    calls=calls,
                    artifacts=tuple(self._artifacts[-100:]),
                    spent=self._spent,
                    progress=self._progress,
                )
                self._in_flight.append(batch)
                self._empty()
                if calls:
                    self._calls.clear()
            return tuple(self._in_flight), self.charged

    def arrived(self) -> None:
        self._in_flight.clear()
