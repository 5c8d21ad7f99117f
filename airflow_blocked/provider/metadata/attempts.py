"""
A task instance's tries, as each release stores them.

3.3 has one row for all, and counts a try when it schedules it. 3.4 has a row for each, and adds the next,
already numbered, as soon as one ends in a retry or is cleared. The ledger sees both as 3.3 has it.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskinstance import clear_task_instances
from airflow.utils.state import DagRunState
from sqlalchemy import case, false, or_, select, true
from sqlalchemy.orm import Session

from airflow_blocked.provider.release import SINCE_3_4, only_some_have

_TI: Any = TI

#: Airflow adds this to ORM queries by itself. Ours have it too, as not all of them are purely that.
IS_CURRENT: Any = true()
#: The number of the latest try that has been scheduled.
TRY_NUMBER: Any = TI.try_number
#: In a loop, what we take for the map index is the number of the pass.
IS_IN_LOOP: Any = false()
#: Execution options with which a query sees the rows of earlier tries too.
OF_ALL_TRIES: dict[str, Any] = {"include_all_attempts": True}

if SINCE_3_4:
    IS_CURRENT = _TI.working_set.is_(True)
    _is_ahead = or_(TI.state.is_(None), TI.state == "up_for_retry") & (TI.try_number > 0)
    TRY_NUMBER = case((_is_ahead, TI.try_number - 1), else_=TI.try_number).label("try_number")
    IS_IN_LOOP = ~only_some_have("models.dynamic_region").public_region_filter(TI)


def retry_at_once(now: datetime) -> dict[str, Any]:
    """The columns that end the wait of a task that is up for retry."""
    return {"retry_at": now} if SINCE_3_4 else {"retry_delay_override": 0}


def next_try(ti: TI, session: Session) -> TI:
    """Put this try in the history, and return the row of the next."""
    successor: TI | None = _TI.prepare_db_for_next_try(ti, session)
    return successor or ti


def clear(
    tis: list[TI], session: Session, dag_run_state: DagRunState | Literal[False] = DagRunState.QUEUED
) -> None:
    clear_them = clear_task_instances
    if SINCE_3_4 and session.scalar(select(TI.id).where(TI.id.in_([ti.id for ti in tis]), IS_IN_LOOP)):
        # It also drops the passes that follow a cleared one.
        clear_them = only_some_have("models.taskinstance").clear_task_instances_for_runs
    clear_them(tis, session=session, dag_run_state=dag_run_state)
