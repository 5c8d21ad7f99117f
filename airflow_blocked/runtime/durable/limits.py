"""Holding calls to the plan's limits."""

from __future__ import annotations

from decimal import Decimal
from time import perf_counter

from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.states import Reason
from airflow_blocked.core.values import added
from airflow_blocked.runtime.durable.driving import Blocking, Logic
from airflow_blocked.runtime.durable.run import Run

#: The seconds after which a call stops waiting for room, as the one that it waits for may be waiting for it.
_PATIENCE = 600


def refusal(run: Run) -> Waiting | None:
    if run.client.exhausted is None:
        return None
    unit, text = run.client.exhausted
    return Waiting(Reason.POLICY_GUARDRAIL, text, ("limit", unit))


def admit(run: Run, call: Call) -> Logic[Waiting | None]:
    """Wait for room, and reserve it. Returns the refusal if a limit is spent."""
    client, pause, can_wait = run.client, 0.001, True
    while client.has_limits:
        if client.limits_are_stale:
            yield Blocking(client.refresh_limits)
        with run.lock:
            run.check_open()
            if wait := refusal(run):
                return wait
            left = client.left()
            can_wait = can_wait and perf_counter() - run.active_at < _PATIENCE
            if min(left.values()) > 0 and (run.reservations.has_room(call, left) or not can_wait):
                run.reservations.begin(call)
                return None
        can_wait = yield from run.pause(call, pause := min(2 * pause, 0.05))
    return None


def release(run: Run, call: Call, *, returned: bool) -> None:
    if run.client.has_limits:
        with run.lock:
            run.reservations.end(call, returned=returned)


def charge(run: Run, call: Call | None, amounts: dict[str, Decimal], *, can_stop: bool) -> None:
    """Raises if the call has spent before, and a limit that it spends had nothing left."""
    with run.lock:
        spent_before = set(call.cost or ()) if call else set()
        left = run.client.left()
        is_past = any(left.get(unit, 1) <= 0 for unit in amounts.keys() & spent_before)
        run.client.buffer.charge(amounts)
        for each in (call, *call.ancestors()) if call else ():
            each.cost = added(each.cost, amounts)
        if call:
            call.paid = True
    if call and can_stop and (is_past or (spent_before and run.client.is_out_of_date)):
        run.sync()  # Other tasks spend too.
        if is_past and (wait := refusal(run)):
            with run.lock:
                run.holds.add(wait, call)
            raise wait
    run.client.flush_soon()
