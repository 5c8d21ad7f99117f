"""Cursors, artifacts, spending and generations. Outside Airflow they keep nothing."""

from __future__ import annotations

import sys
import threading
from decimal import Decimal
from typing import Any, NoReturn

from airflow_blocked.core import values
from airflow_blocked.core.errors import ContinueAsNew
from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.protocol import Sync
from airflow_blocked.provider import runner
from airflow_blocked.provider.redaction import safe_text
from airflow_blocked.runtime import launches
from airflow_blocked.runtime.durable import cleanup, limits, results, strands
from airflow_blocked.runtime.durable.run import Run, here_for
from airflow_blocked.runtime.launch import Launch


def _launch_for(feature: str) -> Launch | None:
    return launches.active() or (launches.require(feature) if runner.in_airflow() else None)


def _unpack(run: Run, stored: str | bytes, what: str) -> Any:
    data = stored.encode() if isinstance(stored, str) else stored
    return results.unpack(data, what, getattr(run.launch.task, "python_callable", None))


def save(key: str, value: Any) -> None:
    """Keep a cursor for this task, for ``restore`` to read. It is durable when this returns."""
    values.name("key", key)
    if (at := here_for("save")) is None:
        return
    run, site = at.run, strands.site()
    packed = results.pack(run.launch.ti.dag_id, value, f"The value of {key!r}", stays=True).decode()
    with run.lock:
        run.check_open()
        if cleanup.is_overdue(run, sys.exc_info()[1]):
            raise run.start_over()
        # A cursor must not take the next run past what this one has only pretended to get through.
        if (wait := run.holds.against(None)) and (run.holds.doubts or wait is not sys.exc_info()[1]):
            raise wait
        if run.cursors.get(digest(key)) == packed:
            return
        run.cursors[digest(key)] = packed
        run.replay.save(key, packed, site, at.scope.strand)
        # What is saved on the way out of an error has not got past it.
        if key in run.replay.cursors and not sys.exc_info()[1] and run.replay.progress.by_cursor(key, site):
            run.client.buffer.note_progress()
    if runner.holds_up_a_request():
        run.client.flush_soon()
    else:
        run.client.tell(Sync())


def restore(key: str, default: Any = None) -> Any:
    """
    Read a cursor.

    :return: What this task last saved under ``key``, else what the last generation passed on, else
        ``default``.
    """
    if (at := here_for("restore")) is None:
        return default
    run, strand = at.run, at.scope.strand
    with run.lock:
        run.replay.restore(key, strands.site(), strand)
        old = run.format1 and run.format1.cursor(key, strand)
        saved = run.cursors.get(digest(key)) or (bytes(old) if old else None)
    return inherited().get(key, default) if saved is None else _unpack(run, saved, f"The value of {key!r}")


def inherited() -> dict[str, Any]:
    """All that the last generation passed on."""
    if (at := here_for("restore")) is None or not at.run.carried:
        return {}
    return dict(_unpack(at.run, at.run.carried, "The last generation's state"))


def artifact(uri: object) -> None:
    """Name an output of this task, such as a file's URL, in its checkpoint."""
    if launch := _launch_for("artifact"):
        launch.client.buffer.add_artifact(safe_text(str(uri)))
        launch.client.checkpoint_has_changed()
        launch.client.flush_soon()


def spend(**amounts: float | Decimal) -> None:
    """
    Charge the plan's ``limits``, as in ``spend(usd=0.02, tokens=350)``.

    Call it inside a step or an effect, so that a replay charges nothing. That call finishes and is
    remembered. At a limit, the next step or effect blocks, as does a step that goes on spending.
    """
    checked = values.amounts("spend", amounts)
    if (launch := _launch_for("spend")) is None:
        return
    if (at := here_for("spend", in_predicate=True)) is None:
        launch.client.buffer.charge(checked)
        return
    # A thread that was there before the task may be working for any call.
    is_stranger = at is at.run.top and at.run.live and threading.current_thread() is not at.run.thread
    if not (at.scope.call or at.inside or is_stranger):
        raise RuntimeError("spend works only inside a step or an effect, so that a replay charges nothing.")
    can_stop = not (at.inside or runner.holds_up_a_request())
    limits.charge(at.run, at.scope.call, checked, can_stop=can_stop)


def continue_as_new(**state: Any) -> NoReturn:
    """End this generation and start the next run of the plan, where ``restore`` reads ``state``."""
    if (at := here_for("continue_as_new")) and (at.scope.call or at.inside):
        raise RuntimeError("continue_as_new goes in the task's body, not inside a step or an effect.")
    raise ContinueAsNew(state)
