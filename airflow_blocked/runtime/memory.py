"""What one launch remembers for the next: kept in the process, and sent to the ledger in batches."""

from __future__ import annotations

import itertools
import threading
from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any
from uuid import uuid4

from msgspec import Raw, json

from airflow_blocked.core import journal
from airflow_blocked.core.journal import Call, Entry, Replay
from airflow_blocked.core.protocol import Batch, JournalPage
from airflow_blocked.runtime import loops, results

_BATCH_BYTES = 2**20


class Memory:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.receipts: dict[str, tuple[str, str]] = {}
        self.carried: str | None = None
        self._entries: list[Entry] = []
        self._replay = Replay(())
        #: The step that returned last, if nothing has begun since; and whether it ran in this launch.
        self._last: Call | None = None
        self._turns = itertools.count(1)
        self._last_is_new = False
        self._numbers: dict[str, set[int]] = defaultdict(set)
        self._unsent: list[Entry] = []
        self._unsent_bytes = 0
        self._artifacts: list[str] = []
        self._spent: Counter[str] = Counter()
        self._progress = False
        self._in_flight: list[Batch] = []

    def load(self, page: JournalPage) -> None:
        self._entries.extend(entry for batch in page.batches for entry in journal.read(batch))
        self.receipts, self.carried = page.receipts, page.carried

    def rewind(self) -> None:
        """The body is about to run from its top."""
        self._replay, self._last = Replay(self._entries), None
        self._turns = itertools.count(self._replay.last_turn + 1)
        self._numbers.clear()

    def next_turn(self) -> int:
        return next(self._turns)

    def _write(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._unsent.append(entry)
        self._unsent_bytes += len(entry[-1]) + 100

    def keep_last(self) -> None:
        """The body has moved on from the last step, which therefore was not what stopped it."""
        with self.lock:
            self._progress = self._progress or (self._last is not None and self._last_is_new)
            self._last = None

    def forget_last(self, within: str) -> None:
        """The code that is ``within`` this step, or the body, has stopped straight after its last step."""
        with self.lock:
            # With equal results still to be replayed, an earlier run did move on from this one.
            if self._last and self._last[0] == within and self._replay.is_last(*self._last[:2]):
                self._write(journal.forgetting(self._last))
                self._last = None

    def recall(self, within: str, key: str) -> Raw | None:
        with self.lock:
            self.keep_last()
            if (found := self._replay.take(within, key, loops.around_call)) is None:
                return None
            self._last, self._last_is_new = (within, key, found[0]), False
            return found[1]

    def remember(self, within: str, key: str, turn: int, value: bytes) -> None:
        with self.lock:
            self.keep_last()
            self._write(("step", within, key, turn, Raw(value)))
            self._last, self._last_is_new = (within, key, turn), True

    def pinned(self, within: str, key: str) -> Any:
        """What ``pin`` was given at this call in an earlier run. It is found as a step's result is."""
        with self.lock:
            known, self._last = self.recall(within, journal.PINNED + key), None
            return known and json.decode(known)

    def pin(self, within: str, key: str, value: str | int) -> None:
        with self.lock:
            self._write(("step", within, journal.PINNED + key, self.next_turn(), Raw(json.encode(value))))

    def next_number(self, key: str) -> int:
        """From 1: the first that has not been pinned under this key, nor handed out in this run."""
        with self.lock:
            taken = self._numbers[key]
            taken.update(
                json.decode(entry[-1]) for entry in self._entries if entry[2] == journal.PINNED + key
            )
            taken.add(number := next(n for n in itertools.count(1) if n not in taken))
            return number

    def restore(self, key: str) -> Raw | None:
        with self.lock:
            self._replay.resume_from(key)
            return self._replay.cursor(key)

    def save(self, key: str, value: bytes) -> bool:
        """False if it has that value already."""
        with self.lock:
            if self._replay.cursor(key) == Raw(value):
                return False
            self._replay.move_cursor(key, Raw(value))
            self._write(("save", next(loops.around_call(), ""), key, self.next_turn(), Raw(value)))
            self._progress = True
            return True

    def note_progress(self) -> None:
        self._progress = True

    def add_artifact(self, uri: str) -> None:
        with self.lock:
            self._artifacts.append(uri)

    def charge(self, amounts: dict[str, Decimal]) -> None:
        with self.lock:
            self._spent.update(amounts)

    @property
    def is_blank(self) -> bool:
        return not (self._entries or self.receipts or self.carried)

    @property
    def has_news(self) -> bool:
        return bool(self._unsent or self._artifacts or self._spent or self._in_flight)

    @property
    def is_urgent(self) -> bool:
        return bool(self._spent) or self._unsent_bytes > _BATCH_BYTES

    def batches(self) -> tuple[Batch, ...]:
        """All that the ledger is not known to have. Call ``arrived`` once it does."""
        with self.lock:
            entries, self._unsent, self._unsent_bytes = self._unsent, [], 0
            artifacts, self._artifacts = tuple(self._artifacts[-100:]), []
            spent, self._spent = {unit: Decimal(n) for unit, n in self._spent.items()}, Counter()
            progress, self._progress = self._progress, False
        if entries or artifacts or spent or progress:
            text = results.sealed(journal.write(entries)) if entries else None
            self._in_flight.append(Batch(uuid4().hex, text, artifacts, spent, progress))
        return tuple(self._in_flight)

    def arrived(self) -> None:
        self._in_flight.clear()
