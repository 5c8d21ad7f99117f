"""Calls that raced return in the order in which they first did."""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict, deque

from airflow_blocked.core.replay import calls
from airflow_blocked.core.replay.calls import Call, Strand
from airflow_blocked.core.replay.replay import Replay

#: The seconds that a call waits for one before it: while that one's strand runs, and if there is none.
_PATIENCE, _BRIEF = 2.0, 0.05
#: The first few of a race are kept apart, so that the code which waits for them sees each alone.
_LEADERS, _GAPS_IN_ALL = 3, 2.0
_THREAD_GAP, _TASK_GAP = 0.02, 0.001


def arrival(call_id: str) -> str:
    """The event of reaching an effect. That of a call's return is its id."""
    return f"{call_id}<"


class _Level:
    """The events within one step, or within the body."""

    def __init__(self) -> None:
        #: By the number of the run in which they first happened.
        self.queues: dict[int, deque[str]] = defaultdict(deque)
        self.moved_at = 0.0
        self.moved_tick = 0
        #: The strand that was last given a result, until it does something else.
        self.busy: Strand | None = None
        #: Since a strand last started: how many events there have been, and whether one was a replay.
        self.since_start = 0
        self.has_replayed = False


class Order:
    """Times are seconds on any one clock. A method that moves it on returns the events that are next."""

    def __init__(self, replay: Replay, now: float) -> None:
        record, self._places = replay.record, replay.places
        self._levels: dict[str, _Level] = defaultdict(_Level)
        self._alive: Counter[str] = Counter()
        #: The events that are still to come, with their runs.
        self._pending: dict[str, int] = {}
        self._patience, self._gaps_left, self._began = _PATIENCE, _GAPS_IN_ALL, now
        #: No call has raced in an earlier run, so none need wait.
        self.is_idle = not any(f"/{calls.STRAND}" in each for each in record.outcomes)
        if self.is_idle:
            return
        positions, made = record.positions, replay.path.made
        events = [
            (positions[call], call) for call, each in record.outcomes.items() if each.status != "pending"
        ]
        events += [(positions[e], arrival(each.id)) for e, each in record.intents.items() if e in made]
        for position, event in sorted(events):
            self._pending[event] = run = bisect(record.stop_positions, position)
            self._levels[calls.level_of(event)].queues[run].append(event)

    def start(self, lane: str, now: float) -> None:
        self._alive[lane] += 1
        level = self._levels[calls.level_of(f"{lane}/")]
        level.moved_at, level.since_start, level.has_replayed = now, 0, False

    def end(self, lane: str, strand: Strand, now: float) -> list[str]:
        self._alive[lane] -= 1
        level = self._levels[calls.level_of(f"{lane}/")]
        if level.busy is strand:
            level.moved_at = now  # Only now can its parent hear of its result.
        return self.move_on(f"{lane}/", strand)

    def switch(self, lane: str, to: str) -> None:
        del self._alive[lane]  # Another strand may take it over.
        self._alive[to] += 1

    def move_on(self, call_id: str, strand: Strand) -> list[str]:
        level = self._levels[calls.level_of(call_id)]
        if level.busy is strand:
            level.busy = None
        return self._heads(level)

    def happen(self, event: str, call: Call, tick: int, now: float) -> tuple[float, list[str]]:
        """Returns the seconds since the event before it too."""
        level = self._levels[calls.level_of(event)]
        gap = now - level.moved_at
        self._pending.pop(event, None)
        level.moved_at, level.moved_tick = now, tick
        level.busy = call.strand if event == call.id and call.strand.parent else None
        level.since_start += 1
        level.has_replayed = level.has_replayed or call.replayed
        return gap, self._heads(level)

    def _heads(self, level: _Level) -> list[str]:
        return [head for run in list(level.queues) if (head := self._head(level, run))]

    def _head(self, level: _Level, run: int) -> str | None:
        queue = level.queues[run]
        while queue:
            head = queue[0]
            has_ended = self._alive.get(calls.scope_of(head), 1) <= 0
            is_passed = not self._places.passed.isdisjoint(calls.path_of(head.removesuffix("<")))
            if head in self._pending and not (has_ended or is_passed):
                return head
            self._pending.pop(queue.popleft(), None)
        del level.queues[run]
        return None

    def wait(self, call: Call, now: float) -> float:
        """The most seconds to wait before asking again. At zero the call may return."""
        level, run = self._levels[calls.level_of(call.id)], self._pending.get(call.id)
        if run is None and call.recorded and call.recorded.status != "pending":
            return 0
        # A call that had not ended in an earlier run has lost to those beside it that had.
        for earlier in [each for each in level.queues if run is None or each < run]:
            head = self._head(level, earlier)
            if (
                head
                and not _is_within(call, head)
                and (left := self._patience_left(level, call, head, now)) > 0
            ):
                return left
        while run is not None and (head := self._head(level, run)) and head != call.id:
            # Its parent's calls matter only if they answered a result of this race.
            is_behind = calls.scope_of(head) == call.scope.id or level.moved_tick < call.strand.born
            is_moot = is_behind and _is_within(call, head)
            if not is_moot and (left := self._patience_left(level, call, head, now)) > 0:
                return left
            del self._pending[head]
        return self._gap(level, call, run is not None, now) if call.strand.parent else 0

    def _patience_left(self, level: _Level, call: Call, head: str, now: float) -> float:
        waited, lane = now - max(level.moved_at, self._began), calls.scope_of(head)
        if not (_is_within(call, head) or any(map(self._alive.get, calls.path_of(lane)))):
            return (_BRIEF if call.replayed else _BRIEF / 10) - waited if call.strand.parent else 0
        left = self._patience + (call.recorded.took if call.recorded else 0) - waited
        if left <= 0:
            self._patience = _BRIEF  # The run has changed, so others may not come either.
        return left

    def _gap(self, level: _Level, call: Call, has_place: bool, now: float) -> float:
        if level.busy is call.strand:
            return 0
        since = now - level.moved_at
        # The strand before it has yet to hand its result on.
        margin = _TASK_GAP if call.strand.is_task else _THREAD_GAP / 2
        recorded = call.recorded if has_place else None
        if level.busy and recorded and since < min(recorded.gap + margin, _THREAD_GAP):
            return _TASK_GAP
        # A thread's first result waits too, until the body has started the rest and begun to listen.
        is_replay = level.has_replayed or (call.replayed and not call.strand.is_task)
        if not is_replay or level.since_start >= _LEADERS or self._gaps_left <= 0:
            return 0
        length = _TASK_GAP if call.strand.is_task else _THREAD_GAP
        if since >= length:
            self._gaps_left -= length
        return max(length - since, 0)


def _is_within(call: Call, event: str) -> bool:
    """Whether the event is of the call's own strand, or of one that started it."""
    return f"{call.scope.id}/".startswith(f"{calls.scope_of(event)}/")
