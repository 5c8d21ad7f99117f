"""Which steps are refreshed when a body has stopped on what they returned."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from itertools import groupby

from airflow_blocked.core.replay import calls, sites
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.journal import StopKind
from airflow_blocked.core.replay.replay import Replay
from airflow_blocked.core.replay.sites import Site

#: Calls of one function in a row, such as polls of several jobs, are refreshed together up to this many.
_GROUP = 32
#: When one fresh call of each function has not mended a login, this many are refreshed.
_LOGINS = 8
#: Each time that a step is refreshed to no purpose, it is refreshed this many times less often.
_REST = 16


def precedes_a_cursor(replay: Replay, call: Call) -> bool:
    """Work that no run will do again may rest on its outcome."""
    is_older = call.replayed and replay.record.positions.get(call.id, -1) < replay.record.passed_position
    return is_older or call.ended < replay.skipped_at


def futile(replay: Replay, raised_at: Site) -> list[str]:
    """The steps on trial that have only made later ones start over, as one that starts a polled job does."""
    if not (replay.on_trial and replay.record.stop and replay.record.stop.place == sites.place_of(raised_at)):
        return []
    left = {each.name for each in replay.record.outcomes.values() if replay.places.is_unclaimed(each.id)}
    anew = [
        call.began for call in replay.calls if call.kind == "step" and not call.recorded and call.name in left
    ]
    latest = max(anew, default=0)
    on_trial = (call for call in replay.calls if call.id in replay.on_trial)
    return [c.id for c in on_trial if c.ended < latest and not sites.decides(c.site, raised_at)]


def chosen(
    replay: Replay, kind: StopKind, count: int, raised_at: Site, sources: Collection[Call], unseen: int
) -> tuple[str, ...]:
    """
    :param count: How many runs in a row have stopped like this.
    :param unseen: The position in the journal of the last change that this run has not come to.
    """
    if kind in ("obstacle", "ours"):
        return ()
    record = replay.record
    steps = [
        call
        for call in replay.calls
        if call.kind == "step" and call.status and call not in sources and call.id not in record.pinned
        if kind == "own_error" or not call.paid
    ]
    steps.sort(key=lambda call: call.ended, reverse=True)
    if kind == "login":
        has_tried = bool(record.stop and record.stop.kind == "login" and record.stop.refresh)
        window = _latest_of_each(steps, _LOGINS if has_tried else 1) if any(s.replayed for s in steps) else []
    else:
        # The code that stopped is that of the innermost step that its error came out of, or else the body's.
        within = min(sources, key=lambda call: call.ended, default=None)

        def can_be_tried(call: Call) -> bool:
            # A trial cannot check a fresh result against changes that the run does not come to.
            is_unchecked = call.replayed and record.positions.get(call.id, -1) < unseen
            times = record.futile[call.id] if kind == "own_wait" else 0
            is_resting = times and (count == 1 or (count - 1) % _REST**times)
            is_barred = is_unchecked or is_resting or precedes_a_cursor(replay, call)
            return not is_barred or sites.decides(call.site, raised_at)

        window = _window(
            [call for call in steps if call.scope.call is within and can_be_tried(call)], kind, count
        )

    ids = {call.id for call in window}
    recorded = {each.id: each.paid for each in record.outcomes.values() if each.kind == "step"}
    inner = [
        call_id
        for call_id, is_paid in {**recorded, **replay.inner_steps}.items()
        if (kind == "own_error" or not is_paid) and not ids.isdisjoint(calls.path_of(calls.scope_of(call_id)))
    ]
    return tuple(sorted(ids.union(inner) - record.pinned))


def _latest_of_each(steps: list[Call], most: int) -> list[Call]:
    """A token comes from one of the latest calls of some function, however long ago that was."""
    by_name = defaultdict(list)
    for call in steps:
        by_name[call.name].append(call)
    return [call for each in by_name.values() for call in each[:most]]


def _window(steps: list[Call], kind: StopKind, count: int) -> list[Call]:
    """Of steps that are sorted with the latest first."""
    if count == 1:
        return steps[:1]
    runs = (list(run) for _, run in groupby(steps, key=lambda call: call.name))
    groups = [run[start : start + _GROUP] for run in runs for start in range(0, len(run), _GROUP)]
    # A wait has many rechecks, so its width is 1, 2, 1, 4, 1, 2, 1, 8. A failure has few retries.
    width = (count - 1) & (1 - count) if kind == "own_wait" else 4 ** min(count - 1, 16)
    return [call for group in groups[:width] for call in group]
