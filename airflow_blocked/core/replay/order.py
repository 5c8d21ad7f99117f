"""Calls that raced return in the order in which they first did."""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict, deque

from airflow_blocked.core.replay import calls
from airflow_blocked.core.replay.calls import Call, Strand
from airflow_blocked.core.replay.journal import Outcome
from airflow_blocked.core.replay.record import Record
from airflow_blocked.core.replay.replay import Replay

#: The seconds that a call waits for one before it: while that one's strand runs, and if there is none.
_PATIENCE, _BRIEF = 2.0, 0.05
#: The first few of a race are kept this far apart, so that the code which waits for them sees each alone.
_GAP, _LEADERS, _GAPS_IN_ALL = 0.02, 3, 2.0
#: That is enough on an event loop, and for threads that ended as good as together.
_SMALL_GAP = 0.001


def arrival(call_id: str) -> str:
    """The event of reaching an effect. That of a call's return is its id."""
    return f"{call_id}<"


class _Level:
    """The events within one step, or within the body."""

    def __init__(self) -> None:
        self.queue: deque[str] = deque()
        self.moved_at = 0.0
        self.moved_tick = 0
        #: The strand that was last given a result, until it does something else.
        self.busy: Strand | None = None
        self.since_start = 0
        #: Whether a result has been replayed since a strand last started.
        self.has_replayed = False


class Order:
    """Times are seconds on any one clock."""

    def __init__(self, record: Record, replay: Replay, now: float) -> None:
        self._places = replay.places
        self._levels: dict[str, _Level] = defaultdict(_Level)
        self._alive: Counter[str] = Counter()
        #: The events that are still to come, with the number of the run that each first happened in.
        self._pending: dict[str, int] = {}
        self._has_events = False
        self._patience, self._gaps_left, self._began = _PATIENCE, _GAPS_IN_ALL, now
        if not any(f"/{calls.STRAND}" in each for each in record.outcomes):
            return
        events = [
            (record.positions[each], each)
            for each, outcome in record.outcomes.items()
            if outcome.status != "pending"
        ]
        made = (each for each in record.intents.values() if each.effect in replay.path.made)
        events += [(record.positions[each.effect], arrival(each.id)) for each in made]
        for position, event in sorted(events):
            self._levels[calls.level_of(event)].queue.append(event)
            self._pending[event] = bisect(record.stop_positions, position)
            self._has_events = True

    @property
    def is_idle(self) -> bool:
        """Whether no call raced in an earlier run."""
        return not self._has_events

    def start(self, lane: str, now: float) -> None:
        self._alive[lane] += 1
        level = self._levels[calls.level_of(f"{lane}/")]
        level.moved_at, level.since_start, level.has_replayed = now, 0, False

    def end(self, lane: str, strand: Strand, now: float) -> str | None:
        """Returns the event that is next."""
        self._alive[lane] -= 1
        level = self._levels[calls.level_of(f"{lane}/")]
        if level.busy is strand:
            level.moved_at = now  # Only now can its parent hear of its result.
        return self.move_on(f"{lane}/", strand)

    def switch(self, lane: str, to: str) -> None:
        del self._alive[lane]  # Another strand may take it over.
        self._alive[to] += 1

    def move_on(self, call_id: str, strand: Strand) -> str | None:
        level = self._levels[calls.level_of(call_id)]
        if level.busy is strand:
            level.busy = None
        return self._head(level)

    def happen(self, event: str, call: Call, tick: int, now: float) -> tuple[float, str | None]:
        """Returns the seconds since the event before it, and the event that is next."""
        level = self._levels[calls.level_of(event)]
        gap = now - level.moved_at
        self._pending.pop(event, None)
        level.moved_at, level.moved_tick = now, tick
        level.busy = call.strand if event == call.id and call.strand.parent else None
        level.since_start += 1
        level.has_replayed = level.has_replayed or call.replayed
        return gap, self._head(level)

    def _head(self, level: _Level) -> str | None:
        while level.queue:
            head = level.queue[0]
            lane = calls.scope_of(head)
            is_gone = self._alive.get(lane, 1) <= 0 or any(
                each in self._places.passed for each in calls.path_of(head.removesuffix("<"))
            )
            if head in self._pending and not is_gone:
                return head
            self._pending.pop(level.queue.popleft(), None)
        return None

    def wait(self, call: Call, now: float) -> float:
        """The most seconds to wait before asking again. At zero the call may return."""
        level = self._levels[calls.level_of(call.id)]
        recorded = call.recorded if call.id in self._pending else None
        if call.recorded and call.recorded.status != "pending" and not recorded:
            return 0
        while (head := self._head(level)) and head != call.id:
            lane = calls.scope_of(head)
            if not f"{call.scope.id}/".startswith(f"{lane}/"):
                is_running = any(self._alive.get(each) for each in calls.path_of(lane))
                if (left := self._patience_left(level, call, is_running, now)) > 0:
                    return left
            elif recorded and lane != call.scope.id:
                if self._pending[head] != self._pending[call.id]:
                    break  # What its parent did in another run was no answer to this race.
                if (
                    level.moved_tick > call.strand.born
                    and (left := self._patience_left(level, call, True, now)) > 0
                ):
                    return left
            if not recorded:
                break  # It has no place in the order, so it cannot tell that this event will never come.
            del self._pending[head]
        return self._gap(level, call, recorded, now) if call.strand.parent else 0

    def _patience_left(self, level: _Level, call: Call, is_running: bool, now: float) -> float:
        waited = now - max(level.moved_at, self._began)
        if not is_running:
            return (_BRIEF if call.replayed else _GAP / 4) - waited if call.strand.parent else 0
        left = self._patience + (call.recorded.took if call.recorded else 0) - waited
        if left <= 0:
            self._patience = _BRIEF  # The run has changed, so others may not come either.
        return left

    def _gap(self, level: _Level, call: Call, recorded: Outcome | None, now: float) -> float:
        if level.busy is call.strand:
            return 0
        gap, since = recorded.gap if recorded else _GAP, now - level.moved_at
        if level.busy and since < min(max(gap, _SMALL_GAP), _GAP) and recorded:
            return _SMALL_GAP
        if not level.has_replayed or level.since_start >= _LEADERS or self._gaps_left <= 0:
            return 0
        length = _SMALL_GAP if call.strand.is_task or gap < _SMALL_GAP / 5 else _GAP
        if since >= length:
            self._gaps_left -= length
        return max(length - since, 0)
