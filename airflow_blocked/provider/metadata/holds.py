"""
Keeping the instances of a mapped task from being launched.

The scheduler passes over an instance that has no state while its latest reschedule request is in the
future, given ``tasks.heed_holds``. Such an instance counts against no pool and no concurrency limit.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from airflow._shared.timezones.timezone import utcnow
from airflow.configuration import conf
from airflow.models.dagbag import DBDagBag
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskreschedule import TaskReschedule
from airflow.utils.state import TaskInstanceState
from sqlalchemy import delete, func, or_, select, update

from airflow_blocked.core.address import Address
from airflow_blocked.core.protocol import Refusal
from airflow_blocked.provider.metadata import results
from airflow_blocked.provider.metadata.controls import Controls
from airflow_blocked.provider.metadata.lookups import TASK, at, task_view
from airflow_blocked.provider.metadata.views import TaskView

_IS_WAITING = or_(TI.state.is_(None), TI.state == "up_for_reschedule")


def _ids(tasks: Collection[TaskView]) -> list[UUID]:
    return [UUID(task.id) for task in tasks]


class Holds(Controls):
    def instances(self, dag_id: str, run_id: str, task_id: str) -> list[TaskView]:
        query = select(*TASK).where(TI.dag_id == dag_id, TI.run_id == run_id, TI.task_id == task_id)
        return [
            task_view(row)
            for row in self.session.execute(query.where(TI.map_index >= 0).order_by(TI.map_index))
        ]

    def expand_now(self, source: Address, task_id: str, labels: Sequence[str]) -> None:
        """Expand the task that is mapped over ``source``, as the scheduler would when that has ended."""
        dag_id, run_id, source_id, _ = source
        version = self.session.scalar(select(TI.dag_version_id).where(at(source)))
        dag = version and DBDagBag(load_op_links=False).get_dag(version, session=self.session)
        task = dag.task_dict.get(task_id) if dag else None
        if not (task and task.is_mapped and source_id in task.upstream_task_ids):
            raise Refusal(f"{task_id!r} is not a mapped task that follows this one.")
        if len(labels) > (most := conf.getint("core", "max_map_length")):
            raise Refusal(f"The plan has {len(labels):,} nodes, and [core] max_map_length is {most:,}.")
        results.expand(self.session, task, source, len(labels))
        wanted = (TI.dag_id == dag_id, TI.run_id == run_id, TI.task_id == task_id, TI.map_index < len(labels))
        for ti in self.session.scalars(select(TI).where(*wanted, TI.map_index >= 0)):
            ti._rendered_map_index = labels[ti.map_index]
            if ti.state == "removed":
                ti.state = None
        self.session.flush()

    def hold(self, tasks: Collection[TaskView], length: timedelta) -> None:
        """A hold runs out after ``length``. One that is half over is renewed."""
        now, ids = utcnow(), _ids(tasks)
        held = set(self.session.scalars(select(TaskReschedule.ti_id).where(TaskReschedule.ti_id.in_(ids))))
        self.session.add_all(TaskReschedule(each, now, now, now + length) for each in ids if each not in held)
        self._move_holds(held, now + length, TaskReschedule.reschedule_date < now + length / 2)

    def release(self, tasks: Collection[TaskView], rest: timedelta) -> None:
        """One that has been launched, and has given its worker back, goes on after ``rest``."""
        never_launched = select(TI.id).where(TI.id.in_(_ids(tasks)), TI.state.is_(None))
        self.session.execute(delete(TaskReschedule).where(TaskReschedule.ti_id.in_(never_launched)))
        at = utcnow() + rest
        self._move_holds(_ids(tasks), at, TaskReschedule.reschedule_date > at)

    def _move_holds(self, ids: Collection[UUID], to: datetime, *conditions: Any) -> None:
        move = update(TaskReschedule).where(TaskReschedule.ti_id.in_(ids), *conditions)
        self.session.execute(move.values(reschedule_date=to).execution_options(synchronize_session=False))

    def end_held(self, tasks: Collection[TaskView], *, skip: bool) -> None:
        now = utcnow()
        self._change_if(
            TI.id.in_(_ids(tasks)),
            _IS_WAITING,
            state=TaskInstanceState.SKIPPED if skip else TaskInstanceState.UPSTREAM_FAILED,
            start_date=func.coalesce(TI.start_date, now),
            end_date=now,
        )

    def copy_successes(self, dag_id: str, task_ids: Collection[str], source: str, target: str) -> None:
        """Give a new run those of these unmapped tasks that have succeeded in another, with their XComs."""
        these = (TI.dag_id == dag_id, TI.task_id.in_(task_ids), TI.map_index == -1)
        done = set(
            self.session.scalars(select(TI.task_id).where(*these, TI.run_id == source, TI.state == "success"))
        )
        done &= set(self.session.scalars(select(TI.task_id).where(*these, TI.run_id == target)))
        if not done:
            return
        now = utcnow()
        ended = {"state": TaskInstanceState.SUCCESS, "start_date": now, "end_date": now, "duration": 0}
        self._change_if(*these, TI.task_id.in_(done), TI.run_id == target, **ended)
        results.copy(self.session, dag_id, done, source, target)
