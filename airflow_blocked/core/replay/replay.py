"""One run's way through its record. Its caller keeps threads apart, and stores what it writes."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from airflow_blocked.core.protocol import Receipt
from airflow_blocked.core.replay import calls, sites
from airflow_blocked.core.replay.calls import Call, Scope, Strand
from airflow_blocked.core.replay.cursors import Cursors
from airflow_blocked.core.replay.journal import (
    Clash,
    ClashKind,
    Confirmed,
    Entry,
    Intent,
    Kind,
    Outcome,
    Passed,
    Saved,
    Status,
    Stop,
)
from airflow_blocked.core.replay.path import Path
from airflow_blocked.core.replay.places import Places
from airflow_blocked.core.replay.progress import Progress
from airflow_blocked.core.replay.record import Record
from airflow_blocked.core.replay.sites import Site


class Replay:
    def __init__(
        self, record: Record, receipts: Sequence[Receipt], root: str, write: Callable[[Entry], None]
    ) -> None:
        self.record = record
        self.write = write
        self.root = Scope(root, Strand())
        self.places = Places(record)
        self.path = Path(record, self.places, receipts, root)
        self.progress = Progress(record.stop)
        self.cursors = Cursors()
        self.calls: list[Call] = []
        self.tick = itertools.count(1).__next__
        #: The steps whose fresh results differ from the old, and what waits to be written if those stand.
        self.on_trial: list[str] = []
        self._held: list[Entry] = []
        #: By id, whether each step that this run has made within another has spent.
        self.inner_steps: dict[str, bool] = {}
        #: When a cursor last took the run past some calls, or came to stand for them.
        self.skipped_at = 0
        # A step that holds a voided effect must run, or that effect would never be made again.
        voided = (record.intents[each].id for each in self.path.voided if each in record.intents)
        self._stale = set(record.stale).union(*(calls.path_of(each) for each in voided))
        self._kept = record.pinned | record.held_back
        self._was_waiting = bool(record.stop and record.stop.kind == "own_wait")
        if root and self._was_waiting:
            # An operator's method is given a new event each time, and has no earlier path to keep to.
            self.path.come_back(self.root.strand, record.stop_positions[-1])

    def start_strand(self, scope: Scope, target: str, site: Site) -> Scope:
        parent = scope.strand
        strand = Strand(parent, site, self.tick(), parent.excused, dict(parent.answers), last=parent.last)
        child = Scope(self.places.take(scope, calls.STRAND + target), strand, scope.call)
        self.cursors.note(child.id, site, strand)
        return child

    def begin(self, scope: Scope, kind: Kind, name: str, key: str, site: Site, *, has_input: bool) -> Call:
        fits = partial(self._fits, site) if self.record.outcomes and kind != "effect" else bool
        call_id, strand = self.places.take(scope, key, has_input=has_input, fits=fits), scope.strand
        call = Call(call_id, key, kind, name, scope, site, self.tick(), 0, self.record.outcomes.get(call_id))
        call.previous = strand.last.id if strand.last else ""
        self.calls.append(call)
        self.cursors.note(call_id, site, strand, call)
        if not self.on_trial:  # A fresh result may be what has brought the run here.
            self.path.arrive(call)
        return call

    def _fits(self, site: Site, call_id: str) -> bool:
        """False if the outcome is that of an equal call elsewhere in the code, which the run has skipped."""
        if (outcome := self.record.outcomes.get(call_id)) is None:
            return True
        # An equal step is as good from any statement, unless a change has been made since.
        is_step = outcome.kind == "step" and not outcome.name.startswith(calls.WAIT_UNTIL)
        if is_step and not self.path.has_changes_after(call_id):
            return True
        return not sites.is_elsewhere(outcome.statements, site)

    def is_good(self, call: Call, code: str, private: str, oldest: float) -> bool:
        """Whether a step's recorded outcome is replayed. If not, the step runs, on trial if it has one."""
        recorded = call.recorded
        if recorded is None or recorded.status == "pending":
            return False
        # Credentials may be new in each launch. But those that another call had show this to be its place.
        if recorded.private != private and private in self._privates[call.key]:
            call.recorded = None
            return False
        is_fresh = recorded.code == code and recorded.at >= oldest and call.id not in self._stale
        return is_fresh or call.id in self._kept

    @cached_property
    def _privates(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for outcome in self.record.outcomes.values():
            found[calls.key_of(outcome.id)].add(outcome.private)
        return found

    def end(self, call: Call, status: Status | None) -> bool:
        """Returns whether the node has made progress."""
        call.status, call.ended, strand = status, self.tick(), call.strand
        strand.last = call
        if call.replayed and call.recorded:
            call.paid = call.recorded.paid
            self.path.pass_over(call.id)
        if status != "returned":
            return False
        if call.kind == "answer":
            strand.answers[call.key] = call
        elif call.kind == "step":
            strand.results.append(call)
        return self.progress.by_call(call)

    def remember(self, call: Call, outcome: Outcome) -> None:
        old, outcome.statements = call.recorded, sites.statements_of(call.site)
        if call.scope.call and call.kind == "step":
            self.inner_steps[call.id] = outcome.paid
        if old is None or old.status == "pending" or call.kind != "step":
            self.write(outcome)
        elif (old.status, old.value) == (outcome.status, outcome.value):
            self._write_on_trial(Confirmed(call.id, outcome.at, outcome.code, outcome.private))
        elif (
            self.path.has_anything_to_meet
            or self._answered
            or self._was_waiting
            or outcome.status != "returned"
        ):
            # A step whose result differs only because one within it did is not a suspect of its own.
            if not any(each.startswith(f"{call.id}/") for each in self.on_trial):
                self.on_trial.append(call.id)
            self._held.append(outcome)
        else:
            self._write_on_trial(outcome)

    def _write_on_trial(self, entry: Entry) -> None:
        (self._held.append if self.on_trial else self.write)(entry)

    @cached_property
    def _answered(self) -> list[Outcome]:
        return [
            each
            for each in self.record.outcomes.values()
            if each.kind == "answer" and each.status != "pending"
        ]

    def reach(self, call: Call, *, is_made: bool) -> tuple[str, ...]:
        """Note that a call is at an effect, which it makes now unless it ``is_made``."""
        record, after = self.record, self.path.led_to(call)
        known = record.intents.get(call.effect)
        if not is_made or (call.effect in self.path.made and (not known or call.effect in record.excused)):
            self.write(
                Intent(call.id, call.effect, tuple(dict.fromkeys((*(known.after if known else ()), *after))))
            )
        if not is_made and (key := self.cursors.saved_before(call)):
            self.write(Passed((call.id,), key))
        return after

    def blamed_on_trial(self) -> list[str]:
        """The unmet receipts that the old results led to, and the fresh ones have not."""
        if not self.on_trial:
            return []
        record = self.record
        not_led_to = set.intersection(*(set(record.stale.get(each, ())) for each in self.on_trial))
        unmet = self.path.unmet_on_trial(self.on_trial)
        return [each for each in unmet if each in record.intents and each not in not_led_to]

    def asks_again(self, call: Call) -> bool:
        """Whether fresh results have changed a question that has been answered."""
        unclaimed = self.places.is_unclaimed
        return bool(self.on_trial) and any(e.name == call.name and unclaimed(e.id) for e in self._answered)

    def accept_trial(self) -> None:
        for entry in self._held:
            self.write(entry)
        self.on_trial, self._held = [], []

    def reject_trial(self, why: ClashKind, suspects: Sequence[str] = ()) -> Sequence[str]:
        """Put the old results back. Returns the steps that may be at fault."""
        positions = self.record.positions
        first_missed = min((positions[each] for each in self.blamed_on_trial()), default=math.inf)
        before_it = [each for each in self.on_trial if positions.get(each, -1) < first_missed]
        self.write(Clash(suspects := tuple(suspects or before_it or self.on_trial), why))
        self.on_trial, self._held = [], []
        return suspects

    def restore(self, key: str, site: Site, strand: Strand) -> None:
        self.cursors.restore(key, site, strand)
        for call_id in self.record.passed.pop(key, ()):
            self.skipped_at = self.tick()
            self.places.passed.add(call_id)
            self.path.pass_over(call_id)

    def save(self, key: str, value: str, site: Site, strand: Strand) -> None:
        """Of a new value."""
        self.record.passed.pop(key, None)
        if not self.blamed_on_trial():
            self.accept_trial()
        self._write_on_trial(Saved(key, value))
        if ids := self.cursors.save(key, site, strand):
            self.skipped_at = self.tick()
            self._write_on_trial(Passed(ids, key))

    def stop(self, stop: Stop) -> None:
        """A trial that has not been rejected stands, but for the errors that have stopped the run."""
        self._held = [each for each in self._held if getattr(each, "id", None) not in stop.blocked]
        self.accept_trial()
        self.write(stop)
