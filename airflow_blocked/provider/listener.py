"""Records at once what no guard sees. Runs in the scheduler and the API server, inside their transactions."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from airflow.listeners import hookimpl
from airflow.listeners.listener import get_listener_manager
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import event, inspect, select
from sqlalchemy.orm import Session

from airflow_blocked.ledger import reconcile
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider import database, settings
from airflow_blocked.provider.marks import GUARD_MARK
from airflow_blocked.provider.release import SINCE_3_4

log = logging.getLogger(__name__)

Work = Callable[[Transaction], None]

_PUT_OFF = "airflow_blocked.put_off"


def _keep_continuation(session: Session, ti: Any) -> bool:
    """
    Airflow has failed a task on its way back from a deferral, as it may when the trigger fired at once.

    It has wiped where the task was to go on, so the retry would submit the job again. The row, which it
    has yet to write, still says where.
    """
    if ti.state != "up_for_retry" or GUARD_MARK not in getattr(ti.task, "template_fields_renderers", ()):
        return False
    stored = select(TaskInstance.next_method, TaskInstance.next_kwargs).where(
        TaskInstance.id == ti.id,
        TaskInstance.state.in_(["scheduled", "queued"]),
        TaskInstance.next_method.is_not(None),
    )
    if found := session.connection().execute(stored).first():
        ti.next_method, ti.next_kwargs = found
    return found is not None


def _do(outer: Session, work: Work) -> None:
    outer.flush()
    try:
        # A commit on the scheduler's own session would trip its lock guard. Nor may it wait for us.
        with Session(outer.connection(), join_transaction_mode="create_savepoint") as session:
            work(database.within(session, waits_for_locks=False))
            session.commit()
    except Exception:
        log.debug("Left for the watchdog.", exc_info=True)


def _do_before_commit(outer: Session, work: Work) -> None:
    if _PUT_OFF not in outer.info:
        event.listen(outer, "before_commit", _catch_up)
    outer.info.setdefault(_PUT_OFF, []).append(work)


def _catch_up(outer: Session) -> None:
    while outer.info[_PUT_OFF]:
        _do(outer, outer.info[_PUT_OFF].pop())


def _follow(row: Any, task: tuple[str, int] | None = None) -> None:
    state = inspect(row, raiseerr=False)
    if not (outer := state and state.session):
        return
    which = {"dag_id": row.dag_id, "run_id": row.run_id, "task": task}
    if task and _keep_continuation(outer, row):
        _do(outer, partial(reconcile.note_never_resumed, **which))
    # 3.4 adds the row of the next try only after it has called us.
    do = _do_before_commit if SINCE_3_4 and row.state == "up_for_retry" else _do
    do(outer, partial(reconcile.run_with_tasks, **which))


class Listener:
    @hookimpl
    def on_task_instance_failed(self, task_instance: Any) -> None:
        _follow(task_instance, (task_instance.task_id, task_instance.map_index))

    on_task_instance_success = on_task_instance_skipped = on_task_instance_failed

    @hookimpl
    def on_dag_run_failed(self, dag_run: Any) -> None:
        _follow(dag_run)

    on_dag_run_success = on_dag_run_failed


_listener = Listener()
_forked = False


def _leave_fork() -> None:
    """LocalExecutor's workers are forks of the scheduler, and they do parse Dags."""
    global _forked
    _forked = True
    if get_listener_manager.cache_info().currsize and get_listener_manager().pm.is_registered(_listener):
        get_listener_manager().pm.unregister(_listener)


def for_this_process() -> list[Listener]:
    return [_listener] if settings.read().listener and not _forked else []


os.register_at_fork(after_in_child=_leave_fork)
