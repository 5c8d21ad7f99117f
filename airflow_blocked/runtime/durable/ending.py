"""The end of a run: what the task really comes to, and what its next run is to do differently."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent import futures

from airflow.sdk.exceptions import AirflowRescheduleException

from airflow_blocked.core.errors import ContinueAsNew, Waiting, find_blocked
from airflow_blocked.core.replay import refreshing, sites, stops
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.journal import ClashKind, StopKind
from airflow_blocked.core.states import Reason
from airflow_blocked.provider.channel import LedgerRefused, is_server_down
from airflow_blocked.runtime import failures
from airflow_blocked.runtime.diagnosis import is_obstacle, outcome_of
from airflow_blocked.runtime.durable import body, cleanup, errors, strands
from airflow_blocked.runtime.durable.driving import reraise
from airflow_blocked.runtime.durable.run import Run

log = logging.getLogger("airflow_blocked")


def must_run_again(run: Run, error: BaseException | None) -> bool:
    """Returns False if the code's result stands. Raises whatever else the task has come to."""
    run.close()
    try:
        if error and (not run.is_orderly(error) or isinstance(error, LedgerRefused) or is_server_down(error)):
            reraise(error)
        for receipted, seconds in list(run.unreceipted.items()):
            futures.wait([receipted], seconds)
    finally:
        run.flights.threads.shutdown(wait=False)
    with run.lock:
        if run.must_start_over or (not run.holds and cleanup.is_overdue(run, error)):
            return True
        has_finished = error is None or _means_done(error)
        if has_finished and not run.holds:
            if _rejects_trial(run, "change"):
                return True
            run.replay.accept_trial()
            error = _unmet_doubt(run) or error
        else:
            sources = [] if error is None or has_finished else _sources(run, error)
            if _stops(run, None if has_finished else error, sources):
                return True
            error = _held(run, sources) or error
            if error and _sources(run, error):
                run.launch.diagnosis.out_of_a_call = error
    run.history.log_summary()
    return False if error is None else reraise(error)


def _means_done(error: BaseException) -> bool:
    return isinstance(error, ContinueAsNew) or outcome_of(error) in ("succeeded", "skipped")


def _rejects_trial(run: Run, why: ClashKind) -> bool:
    if is_blamed := bool(run.replay.blamed_on_trial()):
        put_back(run, why)
    return is_blamed


def put_back(run: Run, why: ClashKind, suspects: Sequence[str] = ()) -> None:
    suspects = run.replay.reject_trial(why, suspects)
    names = ", ".join(sorted({call.name for call in run.replay.calls if call.id in suspects}))
    reason = "has not ended the wait" if why == "futile" else "goes against what has been done"
    log.info("The fresh result of %s %s, so the old one is put back.", names, reason)


def _unmet_doubt(run: Run) -> Waiting | None:
    """An earlier run has left it, and this one has not come to it."""
    for receipt in () if run.replay.root.id == body.HOOKS else run.replay.path.unmet_doubts():
        text = f"{receipt.title} began and left no receipt, and this run has ended without coming back to it."
        return Waiting(Reason.POLICY_GUARDRAIL, text, ("effect", receipt.key))
    return None


def _held(run: Run, sources: list[Call]) -> BaseException | None:
    """What the task comes to in place of what its code did."""
    wait, doubts = run.holds.first_wait(), list(run.holds.doubts.values())
    if wait or not doubts:
        return wait
    if any(doubt.call in sources for doubt in doubts):
        return None
    doubt = min(doubts, key=lambda each: each.has_way_out)
    can_retry = isinstance(doubt.error, Exception) or find_blocked(doubt.error)
    return doubt.error if doubt.has_way_out and can_retry else doubt.wait


def _sources(run: Run, error: BaseException) -> list[Call]:
    """The calls that ``error`` came out of, or that it only restates."""
    if id(error) in run.errors:
        return run.errors[id(error)][1] if not isinstance(error, Waiting) else []
    if isinstance(members := getattr(error, "exceptions", None), tuple):
        return [call for member in members for call in _sources(run, member)]
    behind: BaseException | None = error
    for _ in range(errors.MAX_CHAIN):
        if (behind := behind and (behind.__cause__ or behind.__context__)) is None:
            break
        if id(behind) in run.errors:
            calls = run.errors[id(behind)][1]
            return (
                calls if _restates(error, behind, has_gone_on=calls[-1].strand.last is not calls[-1]) else []
            )
    return []


def _restates(error: BaseException, behind: BaseException, *, has_gone_on: bool) -> bool:
    """Code that goes on in an ``except`` block can fail for reasons of its own."""
    if find_blocked(error):
        return not has_gone_on
    with errors.alone(error, behind):
        if error.__cause__ is not behind and failures.verdict_on(error):
            return False
    verdict = failures.verdict_on(error)
    return not has_gone_on or bool(verdict and verdict.reason)


def _kind(run: Run, error: BaseException | None, sources: list[Call]) -> StopKind:
    blocked = error and find_blocked(error)
    if error is None or isinstance(blocked, Waiting) or (run.holds and not sources):
        return "ours"
    if outcome_of(error):
        # A deferral to another method never comes back to these steps.
        comes_back = getattr(error, "method_name", None) == "execute" or run.replay.root.id != body.BODY
        return "own_wait" if comes_back or isinstance(error, AirflowRescheduleException) else "ours"
    failure, _ = failures.describe(error, run.launch.node)
    if failure.verdict.reason is Reason.CREDENTIAL_OR_PERMISSION_MISSING and not failure.verdict.missing:
        return "login"
    return "own_wait" if blocked else "obstacle" if is_obstacle(failure) else "own_error"


def _stops(run: Run, error: BaseException | None, sources: list[Call]) -> bool:
    """Write the stop down. True if it rests only on what was replayed, so that it is no news."""
    replay, kind = run.replay, _kind(run, error, sources)
    if _rejects_trial(run, "change" if kind in ("own_wait", "own_error") else "for_now"):
        return True
    if not (replay.calls or replay.cursors or run.record.stop):
        return False
    raised_at = strands.site_of(find_blocked(error) or error) if error else ()
    if kind == "own_wait" and (futile := refreshing.futile(replay, raised_at)):
        put_back(run, "futile", futile)
        return True
    kept = [call for call in replay.calls if call.id in run.record.pinned]
    if names := {call.name for call in kept if kind == "login" or sites.decides(call.site, raised_at)}:
        run.launch.diagnosis.remark = (
            f"Step {', '.join(sorted(names))} keeps its old result, as a fresh one went against an effect "
            "that has been made. `airflow blocked resume --fresh` drops it."
        )
    waiting = [*run.holds.calls, *(doubt.call for doubt in run.holds.doubts.values())]
    replay.stop(stop := stops.plan(replay, kind, raised_at, {*sources, *waiting}))
    again = {
        *(call.id for call in sources if call.id in stop.retry),
        *(stop.refresh if kind == "login" else ()),
    }
    return not run.holds and any(call.replayed and call.id in again for call in replay.calls)
