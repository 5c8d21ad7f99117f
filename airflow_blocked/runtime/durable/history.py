"""What a run tells people of its calls: a line each in the node's history, and one line in its log."""

from __future__ import annotations

import logging
from collections import Counter
from datetime import datetime, timezone
from typing import Literal

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.protocol import CallRecord
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.text import moment, one_line, plural, storable
from airflow_blocked.runtime.client import Client

log = logging.getLogger("airflow_blocked")

_MAX_NAMED = 10


class History:
    def __init__(self, client: Client, *, is_resume: bool) -> None:
        self._client = client
        self._is_resume = is_resume
        self._replayed: Counter[str] = Counter()
        self._times: list[float] = []
        self._refreshed = 0
        self._not_remembered: dict[str, str] = {}
        #: The first call that no earlier run had made, in words.
        self.first_difference: str | None = None

    def note(
        self, call: Call, took: float, error: BaseException | None, note: str, *, is_in_doubt: bool
    ) -> None:
        """``note`` says why a call is not remembered."""
        recorded = call.recorded
        if call.replayed:
            self._replayed[call.kind] += 1
            if recorded:
                self._times.append(recorded.at)
        elif recorded and recorded.status != "pending" and call.kind == "step":
            self._refreshed += 1
        if note and call.name not in self._not_remembered:
            self._not_remembered[call.name] = note
            log.warning("%s", one_line(f"Step {call.name} is not remembered, and will run again: {note}"))
        outcome: Literal["returned", "raised", "waiting", "in_doubt"] = "returned"
        if error:
            outcome = "in_doubt" if is_in_doubt else "waiting" if isinstance(error, Waiting) else "raised"
            note = note or ("" if outcome == "waiting" else type(error).__name__)
        at = round(self._client.now() - took, 3)
        self._client.buffer.note_call(
            CallRecord(
                call.name,
                call.kind,
                outcome,
                call.replayed,
                at,
                round(took, 4),
                1,
                call.cost or {},
                note and storable(note),
            )
        )

    def log_summary(self) -> None:
        if not self._is_resume:
            return
        counts = (plural(self._replayed[kind], kind) for kind in ("step", "effect", "answer"))
        line = "Replayed {}, {} and {}".format(*counts)
        if self._times:
            first, last = (datetime.fromtimestamp(pick(self._times), timezone.utc) for pick in (min, max))
            line += f", recorded from {moment(first)} to {moment(last)}"
        line += f". Refreshed {plural(self._refreshed, 'step')}." if self._refreshed else "."
        named = [f"{name} ({why})" for name, why in self._not_remembered.items()][:_MAX_NAMED]
        log.info("%s", one_line(line + (f" Not remembered: {'; '.join(named)}" if named else "")))
