"""A node that only waits."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.dependency import Trigger
from airflow_blocked.core.errors import Blocked, Waiting, check_until
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import moment
from airflow_blocked.core.values import Duration
from airflow_blocked.operators.guard import Guard
from airflow_blocked.runtime import calling, failures, launches
from airflow_blocked.runtime.durable import answers, state
from airflow_blocked.triggers.credential import CredentialTrigger
from airflow_blocked.triggers.signal import SignalTrigger


class GateOperator(Guard):
    """
    Waits, holding no worker. It takes the node settings too.

    :param until: A datetime with a time zone; a duration, from when the gate is reached; any Airflow
        trigger; a predicate, given what it names of Airflow's context; or a ``SignalTrigger``, whose
        payload is the gate's result.
    :param reason: What the wait is shown as. The default is ``missing_input``, but a wait for a time
        is by design, and is not shown as blocked unless it has a reason.
    """

    ui_color = "#f5e6c8"
    only_waits = True

    def __init__(
        self,
        *,
        until: datetime | Duration | Trigger | Callable[..., object],
        reason: Reason | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.reason = None if reason is None else Reason(reason)
        self.until: datetime | timedelta | Trigger | Callable[..., object]
        if isinstance(until, datetime | Trigger):
            check_until(until)
            self.until = failures.time_of(until) or until
        else:
            self.until = until if callable(until) else values.duration("until", until, allow_zero=True)

    def execute(self, context: Any) -> Any:
        until, reason = self.until, self.reason or Reason.MISSING_INPUT
        go = launches.require("GateOperator").go
        assert go is not None
        if isinstance(until, SignalTrigger):
            return answers.await_signal(until.name, None, reason)
        if isinstance(until, Trigger):
            if isinstance(until, CredentialTrigger) and until.changed:
                # Or a change between two watches would pass for the way that things were.
                until.baseline = state.restore("baseline") or until.serialize()[1]["baseline"]
                state.save("baseline", until.baseline)
            if not go.fired:
                raise Blocked(reason, f"Waiting for {type(until).__name__}.", until=until)
            return None
        if callable(until):
            if not calling.call(until, context):
                raise Blocked(reason, f"{calling.name_of(until)} is not true yet.")
            return None
        at = go.started_at + until if isinstance(until, timedelta) else failures.plain(until)
        if go.now < at:
            raise Waiting(reason, f"Waiting until {moment(at)}.", by_design=not self.reason, until=at)
        return None
