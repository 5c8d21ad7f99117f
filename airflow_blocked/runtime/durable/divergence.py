"""Deciding whether a run may make a new change, and saying where it left its record if not."""

from __future__ import annotations

from time import perf_counter

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.journal import Diverged, Passed
from airflow_blocked.core.states import Reason
from airflow_blocked.runtime.durable import ending
from airflow_blocked.runtime.durable.driving import Logic
from airflow_blocked.runtime.durable.run import Run

#: The quiet seconds after which parallel calls have had their time: while another strand can move, and not.
_CATCH_UP, _LAST_CHANCE = 30.0, 1.0
_MAX_NAMED = 5


def check_results(run: Run, call: Call) -> None:
    """Raises if the run has come to a recorded effect with the results of another item."""
    with run.lock:
        if misplaced := run.replay.path.misplaced(call):
            run.replay.write(Passed(tuple(misplaced)))
            raise run.start_over()


def is_clear(run: Run, call: Call) -> bool:
    """Whether nothing at all speaks against this effect. Otherwise the ledger is first asked if it is new."""
    with run.lock:
        path = run.replay.path
        return not (
            run.holds.against(call.effect)
            or run.replay.on_trial
            or path.in_the_way(call)
            or path.notices_repeated(call)
            or path.borrowed(call, answers_in_loops_only=False)
        )


def clear_the_way(run: Run, call: Call, title: str) -> Logic[Waiting | None]:
    """Returns what keeps a new change from being made. Raises if the code must run again first."""
    replay, path, pause, can_wait = run.replay, run.replay.path, 0.001, True
    heeds = run.launch.node.settings.on_divergence == "block"
    while True:
        with run.lock:
            run.check_open()
            if wait := run.holds.against(call.effect):
                return wait
            if path.is_known(call.effect):
                return None
            unmet = path.unmet_on_trial(replay.on_trial) if replay.on_trial else path.in_the_way(call)
            is_waiting = (unmet and (heeds or replay.on_trial)) or path.borrowed(
                call, answers_in_loops_only=False
            )
            if not (is_waiting and can_wait and _may_catch_up(run, call)):
                return _decide(run, call, title, heeds=heeds)
        can_wait = yield from run.pause(call, pause := min(2 * pause, 0.05))


def _may_catch_up(run: Run, call: Call) -> bool:
    if run.live - set(call.ancestors()):
        return True
    patience = _CATCH_UP if run.others_can_move(call.strand) else _LAST_CHANCE if call.strand.parent else 0
    return perf_counter() - run.active_at < patience


def _decide(run: Run, call: Call, title: str, *, heeds: bool) -> Waiting | None:
    replay, path = run.replay, run.replay.path
    notices = path.notices_repeated(call)
    if replay.on_trial and ((is_blamed := bool(replay.blamed_on_trial())) or notices):
        ending.put_back(run, "change" if is_blamed else "for_now")
        raise run.start_over()
    unmet = [*path.in_the_way(call), *notices] if heeds else []
    if borrowed := path.borrowed(call, answers_in_loops_only=bool(unmet)):
        replay.write(Passed(tuple(borrowed)))
        raise run.start_over()
    replay.accept_trial()
    if not unmet:
        return None
    replay.write(Diverged(tuple(unmet)))
    titles = ", ".join(path.made[each].title for each in unmet[:_MAX_NAMED])
    more = f" and {len(unmet) - _MAX_NAMED:,} more" if len(unmet) > _MAX_NAMED else ""
    text = (
        f"This run has left its record: it would make {title}, but has not come to {titles}{more}, which an "
        f"earlier run made. The first call that differed is {run.history.first_difference or title}."
    )
    return Waiting(Reason.POLICY_GUARDRAIL, text, ("divergence", ""))
