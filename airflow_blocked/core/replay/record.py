"""What a node's journal says, once its entries have been read in order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from airflow_blocked.core.replay import calls
from airflow_blocked.core.replay.journal import (
    Clash,
    Confirmed,
    Diverged,
    Entry,
    Imported,
    Intent,
    Mark,
    Notice,
    Outcome,
    Passed,
    Stop,
)


class Record:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.outcomes: dict[str, Outcome] = {}
        #: By effect, the latest call that reached it.
        self.intents: dict[str, Intent] = {}
        #: Where in the journal each outcome is, by its call, and each intent, by its effect.
        self.positions: dict[str, int] = {}
        self.passed: dict[str | None, set[str]] = defaultdict(set)
        self.passed_position = -1
        #: The calls that runs have stopped at, with the position of the latest such stop.
        self.furthest: dict[str, int] = {}
        self.stop: Stop | None = None
        self.stop_positions: list[int] = []
        #: The steps that are to be refreshed, each with the receipts that its old result did not lead to.
        self.stale: dict[str, tuple[str, ...]] = {}
        #: Those that never are again.
        self.pinned: set[str] = set()
        #: The steps that wait their turn to be refreshed, because one of several has clashed.
        self.held_back: set[str] = set()
        #: How often each step has been refreshed to no purpose.
        self.futile: Counter[str] = Counter()
        self.cleanups: set[str] = set()
        self.notices: dict[str, Notice] = {}
        #: The receipts that a person has said need not be met.
        self.excused: set[str] = set()
        self.imported: set[int] = set()
        self.was_dropped = False
        self._diverged: tuple[str, ...] = ()
        self._clashes = 0
        for position, entry in enumerate(entries):
            if type(entry) is Outcome:
                old, self.outcomes[entry.id] = self.outcomes.get(entry.id), entry
                if old is None or old.status == "pending":  # A refreshed step keeps its place.
                    self.positions[entry.id] = position
                self.stale.pop(entry.id, None)
            else:
                self._apply(entry, position)

    def _apply(self, entry: Entry, position: int) -> None:
        match entry:
            case Confirmed(id=call) if call in self.outcomes:
                fresh = {"at": entry.at, "code": entry.code, "private": entry.private}
                self.outcomes[call] = replace(self.outcomes[call], **fresh)
                self.stale.pop(call, None)
            case Intent():
                self.intents[entry.effect], self.positions[entry.effect] = entry, position
                self.excused.discard(entry.effect)
            case Passed():
                self.passed[entry.cursor].update(entry.ids)
                self.passed_position = position if entry.cursor else self.passed_position
            case Stop():
                self.stop, self.held_back = entry, set()
                self.stop_positions.append(position)
                self.furthest.update(dict.fromkeys(entry.furthest, position))
                self.notices.update((notice.effect, notice) for notice in entry.notices)
                self.stale = {**dict.fromkeys(entry.refresh, entry.unmet), **self.stale}
                self.cleanups.update(entry.cleanups)
                self._reopen(entry.retry)
            case Clash(why="futile"):
                self.futile.update(entry.ids)
                self.stale = {call: each for call, each in self.stale.items() if call not in entry.ids}
            case Clash(ids=(culprit,), why="for_now"):
                self.held_back.add(culprit)
            case Clash(ids=(culprit,)):
                self.pinned.add(culprit)
                self.held_back.clear()
            case Clash(ids=suspects):
                # Only a step that clashes alone is known to be at fault, so they take turns.
                self.held_back.update(set(suspects) - {suspects[self._clashes % len(suspects)]})
                self._clashes += 1
            case Diverged():
                self._diverged = entry.effects
            case Imported():
                self.imported.add(entry.turn)
            case Mark(event="accepted"):
                self.excused.update(self._diverged)
                self._diverged, self.cleanups = (), set()
            case Mark(event="cleared"):
                # A rejection or a timeout does not outlast a clear, and no clock runs on through one.
                self._reopen([call for call, each in self.outcomes.items() if _ends_at_a_clear(each)])
                for call, each in self.outcomes.items():
                    if each.status == "pending" and each.kind == "step":
                        self.outcomes[call] = replace(each, number=0, due=0)
            case Mark(event="dropped"):
                self._drop_steps()

    def _reopen(self, ids: Iterable[str]) -> None:
        for call in ids:
            if outcome := self.outcomes.get(call):
                self.outcomes[call] = replace(outcome, status="pending", due=0)

    def _drop_steps(self) -> None:
        self.outcomes = {call: each for call, each in self.outcomes.items() if each.kind != "step"}
        self.passed = defaultdict(set, {None: self.passed[None] & self.outcomes.keys()})
        self.stale, self.pinned, self.held_back, self.was_dropped = {}, set(), set(), True

    @cached_property
    def effects_within(self) -> dict[str, list[str]]:
        """By the id of a call or a strand, the effects that it reached."""
        found = defaultdict(list)
        for intent in self.intents.values():
            for outer in calls.path_of(intent.id):
                found[outer].append(intent.effect)
        return dict(found)


def _ends_at_a_clear(outcome: Outcome) -> bool:
    timed_out = outcome.kind == "step" and outcome.due
    return outcome.status == "raised" and bool(outcome.kind == "answer" or timed_out)
