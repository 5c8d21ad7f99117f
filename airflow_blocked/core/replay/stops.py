"""What the next run does differently, given how this one has stopped."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from airflow_blocked.core.replay import refreshing, sites
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.journal import Notice, Stop, StopKind
from airflow_blocked.core.replay.replay import Replay
from airflow_blocked.core.replay.sites import Site

#: A run that comes back to any of this many calls before a stop of its own has caught up.
_TAIL = 32


def plan(replay: Replay, kind: StopKind, raised_at: Site, sources: Collection[Call]) -> Stop:
    """``sources`` are the calls whose errors or waits have ended the run."""
    record, path, made = replay.record, replay.path, replay.calls
    notices = _notices(made, raised_at) if kind == "own_wait" else []
    waived = record.notices.keys() | {notice.effect for notice in notices}
    changes = [call for call in made if _is_change(replay, call) and call.effect not in waived]
    unseen = _latest_unseen(replay, changes)
    retried, replaced = _retried(replay, changes, unseen, kind, sources)

    last = max((call for call in made if call.status == "returned"), key=lambda c: c.ended, default=None)
    furthest = [call for call in (*sources, *retried) if call not in replaced]
    if kind != "ours" and not sources:
        since = max((call.ended for call in changes), default=0)
        furthest += [call for call in made if call.ended >= since and call.status][-_TAIL:]
    if not path.has_caught_up:
        furthest = []
    elif all(call.replayed for call in changes):
        # A long wait stops at the same calls again and again.
        latest = max(
            (record.positions[effect] for effect in path.made if effect in record.intents), default=-1
        )
        furthest = [call for call in furthest if record.furthest.get(call.id, -1) <= latest]

    # A cleanup counts only if the body has not gone on from it.
    last_step = max(
        (call.began for call in made if not call.is_cleanup and call.status == "returned"), default=0
    )
    place, before = sites.place_of(raised_at), record.stop
    count = 1
    if before and (before.kind, before.place) == (kind, place) and all(call.replayed for call in changes):
        count += before.count
    return Stop(
        kind=kind,
        count=count,
        place=place,
        blocked=tuple(call.id for call in sources),
        last=last.id if last else "",
        furthest=tuple(dict.fromkeys(call.id for call in furthest)),
        retry=tuple(call.id for call in retried if not (call in sources and _was_refreshed(call))),
        refresh=refreshing.chosen(replay, kind, count, raised_at, sources, unseen),
        notices=tuple(notice for notice in notices if notice.effect not in record.notices),
        cleanups=tuple(call.effect for call in changes if call.is_cleanup and call.ended > last_step),
        unmet=tuple(path.unmet()) if kind in ("own_wait", "own_error") else (),
    )


def _was_refreshed(call: Call) -> bool:
    """Such a step keeps its old result, and stays due for a refresh."""
    return not call.replayed and call.recorded is not None and call.recorded.status == "returned"


def _is_change(replay: Replay, call: Call) -> bool:
    """Whether the world, or a person, has acted on the path that the run took, or may have."""
    if call.kind == "effect":
        return call.status != "refused" and replay.path.is_known(call.effect)
    if call.kind == "answer":
        return call.status == "returned"
    return call.replayed and any(map(replay.path.is_known, replay.record.effects_within.get(call.id, ())))


def _latest_unseen(replay: Replay, changes: Sequence[Call]) -> int:
    """The position in the journal of the last change that this run has not itself come to."""
    record = replay.record
    seen = {call.effect for call in changes} | record.notices.keys() | record.excused
    seen.update(each for call in changes for each in record.effects_within.get(call.id, ()))
    return max((record.positions.get(effect, -1) for effect in replay.path.made.keys() - seen), default=-1)


def _notices(made: Sequence[Call], raised_at: Site) -> list[Notice]:
    """
    The effects that only the waiting branch makes.

    Either their branch can only end in the ``raise``, or it is an aside on the last thing that the body
    looked at: nothing was called after it, but from the same lines for other items.
    """
    by_id = {call.id: call for call in made}
    found, later = [], set[Site]()
    for call in reversed(made):
        if call.effect and call.status == "returned":
            branch = sites.aside(call.site) if len(later) < _TAIL else None
            looked_at = by_id[call.previous].site if call.previous in by_id else None
            is_aside = (
                branch and raised_at not in branch and all(s in branch or s == looked_at for s in later)
            )
            if is_aside or sites.leads_only_to(call.site, raised_at):
                found.append(Notice(call.effect, sites.place_of(call.site), call.previous))
        if call.scope.call is None:
            later.add(call.site)
    return found


def _retried(
    replay: Replay, changes: list[Call], unseen: int, kind: StopKind, sources: Collection[Call]
) -> tuple[list[Call], set[Call]]:
    """The errors to try again, and those among them in whose place a change has been made."""
    made, keys = replay.calls, {call.key for call in sources}
    passing = [
        call
        for call in made
        if call.status in ("raised", "refused") and call.kind in ("step", "effect")
        if call in sources
        or (kind != "ours" and (call.status == "refused" or call.key in keys or kind == "own_error"))
    ]
    if not passing:
        return [], set()
    # A body that goes on after its errors, and then stops, may be stopping because of them.
    collects = kind in ("own_wait", "own_error") or any(call.ended < made[-1].began for call in sources)
    paid = [] if collects else [call for call in made if call.paid and call.status == "returned"]
    next_round = _next_rounds(made) if collects else {}
    later = sorted((*changes, *paid), key=lambda call: call.began, reverse=True)
    replaced = {
        call
        for call in passing
        if (call.replayed and replay.record.positions[call.id] < unseen)
        or _is_replaced(call, later, next_round.get(call))
    }
    retried = [
        call
        for call in passing
        if call in sources or not (call in replaced or refreshing.precedes_a_cursor(replay, call))
    ]
    # A step that has ended would be replayed whole, with the error still within it.
    return [call for call in retried if all(a.status != "returned" for a in call.ancestors())], replaced


def _next_rounds(made: Sequence[Call]) -> dict[Call, Call]:
    """For each call, the next that was made from the same line."""
    latest: dict[Site, Call] = {}
    found = {}
    for call in made:
        if call.site in latest:
            found[latest[call.site]] = call
        latest[call.site] = call
    return found


def _is_replaced(error: Call, later: Sequence[Call], next_round: Call | None) -> bool:
    loop = sites.loop_over_every_item(error.site) if next_round else None
    own = set(error.strand.lineage())
    started_together = {each.site for each in own if each.parent and sites.starts_many(each.site)}
    for change in later:
        if change.began < error.ended:
            break
        others = [each for each in change.strand.lineage() if each not in own]
        is_beside = any(each.born < error.ended or each.site in started_together for each in others)
        is_other_item = loop and next_round and change.began >= next_round.began and change.site in loop
        if not (is_beside or is_other_item):
            return True
    return False
