"""Whether a run is still on the path that its receipts show, and so may make a new change."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from airflow_blocked.core.protocol import Receipt
from airflow_blocked.core.replay import calls, sites
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.places import Places
from airflow_blocked.core.replay.record import Record

#: The position of a receipt that is older than the journal.
_BEFORE_ALL = -1


def _name(effect: str) -> str:
    return effect.rpartition("/")[0]


class Path:
    def __init__(self, record: Record, places: Places, receipts: Iterable[Receipt], root: str) -> None:
        self._record, self._places = record, places
        #: The changes that this node has made, or may have.
        self.made = {each.effect: each for each in receipts if each.status not in ("absent", "undone")}
        #: Those that a person or an undo has voided. To make them again is expected.
        self.voided = {each.effect for each in receipts if each.is_voided} - self.made.keys()
        #: Those that this run has met or made.
        self._met: set[str] = set()
        owed = (
            effect
            for effect in self.made.keys() - record.excused - record.notices.keys()
            if (calls.root_of(record.intents[effect].id) if effect in record.intents else "") == root
        )
        #: The unmet ones, the latest last.
        self._owed = dict.fromkeys(sorted(owed, key=lambda effect: (self._position(effect), effect)))
        #: The position in the journal of the latest change.
        self._last_change: float = max(map(self._position, self.made), default=_BEFORE_ALL)
        self._owed_names = Counter(map(_name, self._owed))
        #: The position of the latest stop that the run has come back to: anywhere, and at each function.
        self._back = _BEFORE_ALL
        self._back_at: dict[str, int] = {}
        #: That of the latest call by which it has done so. A refusal may lie well before its run's stop.
        self._back_by = _BEFORE_ALL
        self._followers = {
            call_id: intent.effect
            for intent in record.intents.values()
            if intent.effect in self.made and intent.effect not in record.notices
            for call_id in intent.after
        }

    def _position(self, effect: str) -> int:
        return self._record.positions.get(effect, _BEFORE_ALL)

    def has_changes_after(self, call_id: str) -> bool:
        return self._position(call_id) < self._last_change

    def is_known(self, effect: str) -> bool:
        return effect in self.made or effect in self._met

    def meet(self, effect: str) -> None:
        if effect in self.made:
            self._met.add(effect)
        if effect in self._owed:
            del self._owed[effect]
            self._owed_names[_name(effect)] -= 1

    def pass_over(self, call_id: str) -> None:
        """A replayed step, or a cursor, stands for the effects within it."""
        for effect in self._record.effects_within.get(call_id, ()):
            self.meet(effect)

    def arrive(self, call: Call) -> None:
        if (position := self._record.furthest.get(call.id)) is not None:
            self.come_back(call.strand, position, call)

    def come_back(self, strand: calls.Strand, position: int, call: Call | None = None) -> None:
        name, by = (call.name, self._record.positions.get(call.id, position)) if call else ("", position)
        self._back_by = max(self._back_by, by)
        strand.excused = max(strand.excused, position)
        self._back = max(self._back, position)
        self._back_at[name] = max(self._back_at.get(name, position), position)

    @property
    def has_anything_to_meet(self) -> bool:
        return bool(self._owed or self._record.notices)

    @property
    def has_caught_up(self) -> bool:
        return not self._owed or self._position(next(reversed(self._owed))) < self._back

    def unmet(self) -> list[str]:
        return [] if self.has_caught_up else [e for e in self._owed if self._position(e) >= self._back]

    def unmet_on_trial(self, steps: Iterable[str]) -> list[str]:
        """Those that the old results of these steps came before count too, unless the run is past them."""
        since = min(self._back, max(self._back_by, min(map(self._position, steps))))
        return [each for each in self._owed if self._position(each) >= since]

    def unmet_doubts(self) -> list[Receipt]:
        return [
            each for each in self.made.values() if each.status == "in_doubt" and each.effect not in self._met
        ]

    def in_the_way(self, call: Call) -> list[str]:
        """The receipts that the run must meet before this effect. With none, it may be made."""
        if self.is_known(call.effect) or call.effect in self.voided:
            return []
        if not self.has_caught_up:
            return self.unmet()
        # That one strand is back where it stopped says nothing of another, which may repeat itself.
        back = max(call.strand.excused, self._back_at.get(call.name, _BEFORE_ALL))
        if self._owed_names[call.name] and back < self._back:
            return [e for e in self._owed if _name(e) == call.name and self._position(e) >= back]
        own = self._unmet_in_lane(call) if call.strand.excused < self._back else []
        # If it made the same kind of change before, the lane has only been given another item.
        return own if own and all(_name(each) != call.name for each in own) else []

    def _unmet_in_lane(self, call: Call) -> list[str]:
        lane = next(filter(calls.is_strand, calls.path_of(call.id)), "")
        within = self._record.effects_within.get(lane, ())
        return [e for e in within if e in self._owed and self._position(e) >= call.strand.excused]

    def notices_repeated(self, call: Call) -> list[str]:
        """Those that this new effect would make again under another key, from the same point of the run."""
        if self.is_known(call.effect):
            return []
        return [
            notice.effect
            for notice in self._record.notices.values()
            if _name(notice.effect) == call.name
            and notice.effect in self.made
            and not (notice.effect in self._met or notice.effect in self._record.excused)
            and notice.place == sites.place_of(call.site)
            and (notice.after == call.previous or not self._is_behind(notice.after))
        ]

    def _is_behind(self, call_id: str) -> bool:
        return bool(call_id) and (self._places.is_taken(call_id) or call_id in self._places.passed)

    def led_to(self, call: Call) -> tuple[str, ...]:
        """The outcomes that will belong to this effect. Its strand lets go of the results among them."""
        strand = call.strand
        results = [each for each in strand.results if _in_one_round(each, call)]
        strand.results = []
        strand.answers = {key: each for key, each in strand.answers.items() if not self._is_used(each.id)}
        answers = (each for each in strand.answers.values() if each.id not in self._followers)
        return tuple(each.id for each in (*answers, *results))

    def bind(self, call: Call, ids: Iterable[str]) -> None:
        """The effect has been made, or may have been."""
        self._met.add(call.effect)
        self.meet(call.effect)
        if call.effect not in self.made:
            self._last_change = math.inf
        self._followers.update(dict.fromkeys(ids, call.effect))

    def borrowed(self, call: Call, *, answers_in_loops_only: bool) -> list[str]:
        """
        The recorded outcomes that this new effect would take from another item, which the run has skipped.

        An answer outside the effect's loop stands for the whole loop, once the run is back where it stopped.
        """
        if self.is_known(call.effect) or not self._followers:
            return []
        keys = set()
        for answer in call.strand.answers.values():
            is_single = _in_one_round(answer, call) or not (answers_in_loops_only or self._is_past(answer.id))
            if is_single and self._is_anothers(answer.id):
                keys.add(answer.id.rpartition(".")[0])
        for result in () if answers_in_loops_only else call.strand.results:
            is_alike = _name(self._followers.get(result.id, "")) == call.name
            if is_alike and self._is_anothers(result.id) and _in_one_round(result, call):
                keys.add(result.id.rpartition(".")[0])
        found = self._followers if keys else ()
        return [each for each in found if each.rpartition(".")[0] in keys and self._is_anothers(each)]

    def misplaced(self, call: Call) -> list[str]:
        """The results of skipped items, if this effect had later ones of its own when it was made."""
        intent = self._record.intents.get(call.effect)
        if intent is None or call.effect in self._met or call.effect not in self.made:
            return []
        own = {each.rpartition(".")[0] for each in intent.after}
        taken = (each.id for each in call.strand.results if each.replayed and each.id not in intent.after)
        stems = {each.rpartition(".")[0] for each in taken if self._is_anothers(each)} & own
        return [
            each
            for each, effect in (self._followers.items() if stems else ())
            if each.rpartition(".")[0] in stems and each not in self._places.passed
            if self._is_anothers(each) and self._position(effect) < self._position(call.effect)
        ]

    def _is_anothers(self, call_id: str) -> bool:
        """Whether an outcome led to an effect that this run has not come to."""
        return call_id in self._followers and self._followers[call_id] not in self._met

    def _is_used(self, call_id: str) -> bool:
        return self._followers.get(call_id) in self._met

    def _is_past(self, call_id: str) -> bool:
        """Whether the run is back at a stop that came after the effect that this outcome led to."""
        return self._position(self._followers.get(call_id, "")) < self._back


def _in_one_round(earlier: Call, effect: Call) -> bool:
    is_one_job = earlier.strand is effect.strand and effect.strand.parent is not None
    return is_one_job or sites.share_a_loop(earlier.site, effect.site)
