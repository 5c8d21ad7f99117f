"""Searches across Airflow's tables and the ledger's, for the watchdog."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.pool import Pool
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.trigger import Trigger
from airflow.utils.types import DagRunTriggeredByType
from sqlalchemy import Select, and_, func, or_, select

from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger.tables import Block, Node, Plan
from airflow_blocked.provider.marks import SIGNAL_TRIGGER
from airflow_blocked.provider.metadata.attempts import IS_CURRENT, TRY_NUMBER
from airflow_blocked.provider.metadata.lookups import DAG_EXISTS, IN_ITS_RUN, TASK, Lookups, at, task_view
from airflow_blocked.provider.metadata.views import ENDED, PARKED, Stall, TaskView

BATCH = 500
STUCK_EVENT = "stuck in queued tries exceeded"

IS_ITS_TASK = and_(
    TI.dag_id == Plan.dag_id,
    TI.run_id == Plan.run_id,
    TI.task_id == Node.task_id,
    TI.map_index == Node.map_index,
    IS_CURRENT,
)
UNSTARTED = (
    TI.state == "scheduled",
    TI.try_number == 1,
    TI.start_date.is_(None),
    TI.next_method.is_(None),
    TI.pool.not_in(select(Pool.pool).where(Pool.include_deferred)),
)
_IS_ITS_RUN = and_(DagRun.dag_id == Plan.dag_id, DagRun.run_id == Plan.run_id)


class Sweeps(Lookups):
    def _ids(self, query: Select[int]) -> list[int]:
        return list(self.session.scalars(query.limit(BATCH)))

    def count_alive(self, nodes: Select[int]) -> int:
        """How many of these nodes' tasks are still in the try that they last reported."""
        same_try = (
            TI.try_number == Node.try_number,
            TI.state.in_(["running", "queued", "scheduled", *PARKED]),
        )
        alive = nodes.join(Plan, Plan.id == Node.plan_id).join(TI, IS_ITS_TASK).where(*same_try)
        return self.session.scalar(select(func.count()).select_from(alive.subquery())) or 0

    def with_scheduled_siblings(self, blocks: Select[int]) -> list[int]:
        """Those of these blocks whose task has an instance that is scheduled for its first try."""
        same_task = (TI.dag_id == Plan.dag_id, TI.run_id == Plan.run_id, TI.task_id == Node.task_id)
        sibling = select(TI.id).where(*same_task, *UNSTARTED).exists()
        return self._ids(
            select(Block.id).join(Node).join(Plan).where(Block.id.in_(self._ids(blocks)), sibling)
        )

    def cleared_nodes(self, plan_id: int) -> Select[int]:
        cleared = (TI.max_tries != Node.max_tries) | (TI.state == "restarting")
        return (
            select(Node.id)
            .join(Plan)
            .join(TI, IS_ITS_TASK)
            .where(Plan.id == plan_id, cleared)
            .correlate(None)
        )

    def recorded_successes(self) -> list[int]:
        """Nodes that have succeeded with nothing left to settle: they have said so, or had nothing to say."""
        blocked = select(Block.id).where(Block.node_id == Node.id, Block.ended_at.is_(None)).exists()
        quiet = (Node.state == NodeState.RUNNING) & ~Node.has_effects & ~blocked
        agreed = (
            (Node.state == NodeState.SUCCEEDED) | quiet,
            TI.state == "success",
            TI.max_tries == Node.max_tries,
        )
        query = select(Node.id).join(Plan).join(TI, IS_ITS_TASK).where(~Node.settled, *agreed)
        return self._ids(query.with_for_update(of=Node, skip_locked=True))

    def nodes_out_of_step(self) -> list[int]:
        differs = or_(
            TI.id.is_(None),
            TI.state.in_(ENDED),
            TI.max_tries != Node.max_tries,
            (TI.state == "up_for_retry")
            & (Node.accounted_try < TRY_NUMBER)
            & (Node.state != NodeState.PENDING),
            TI.state.in_(PARKED) & Node.state.in_([NodeState.RUNNING, NodeState.SUCCEEDED]),
            ~Plan.is_test & Plan.dag_id.not_in(select(DagModel.dag_id).where(DAG_EXISTS)),
        )
        return self._ids(select(Node.id).join(Plan).outerjoin(TI, IS_ITS_TASK).where(~Node.settled, differs))

    def ended_plans(self) -> list[int]:
        ended = DagRun.id.is_(None) | DagRun.state.in_(["success", "failed"])
        return self._ids(select(Plan.id).outerjoin(DagRun, _IS_ITS_RUN).where(Plan.ended_at.is_(None), ended))

    def deleted_plans(self, ended_before: datetime) -> list[int]:
        query = select(Plan.id).outerjoin(DagRun, _IS_ITS_RUN)
        return self._ids(query.where(Plan.ended_at < ended_before, DagRun.id.is_(None)))

    def _failed_as_stuck(self, *conditions: Any) -> Iterator[TaskView]:
        its_log = and_(
            Log.dag_id == TI.dag_id,
            Log.task_id == TI.task_id,
            Log.run_id == TI.run_id,
            Log.map_index == TI.map_index,
            Log.try_number == TI.try_number,
        )
        query = (
            select(*TASK, TI.dag_version_id, TI.updated_at, Log.dttm)
            .join(Log, its_log)
            .where(Log.event == STUCK_EVENT, TI.state == "failed", TI.try_number <= TI.max_tries, *conditions)
        )
        for row in self.session.execute(query).all():
            # A later change means that it was put back, and then failed by a person.
            untouched = row.updated_at - row.dttm < timedelta(seconds=10)
            if untouched and row.task_id in self.dag_version(row.dag_version_id).guarded:
                yield task_view(row)

    def failed_as_stuck(self, task: TaskView) -> bool:
        return any(self._failed_as_stuck(at(task.address)))

    def stuck_tasks(self, now: datetime) -> list[TaskView]:
        return list(self._failed_as_stuck(Log.dttm > now - timedelta(days=1)))

    def stalls(self, queued_before: datetime) -> list[Stall]:
        """Guarded tasks that the platform holds up."""
        waits: list[Any] = [(TI.state == "queued") & (TI.queued_dttm < queued_before)]
        if not self.is_running("scheduler"):
            waits.append(TI.state.in_(["scheduled", "up_for_retry", "up_for_reschedule"]))
        if not self.is_running("triggerer"):
            waits.append((TI.state == "deferred") & TI.trigger_id.is_not(None))
        query = (
            select(*TASK, TI.dag_version_id, TI.queued_dttm, TI.updated_at)
            .join(DagRun, IN_ITS_RUN)
            .where(or_(*waits), DagRun.triggered_by.is_distinct_from(DagRunTriggeredByType.TEST))
        )
        return [
            Stall("queue", task_view(row), row.queued_dttm)
            if row.state == "queued"
            else Stall(
                "triggerer" if row.state == "deferred" else "scheduler", task_view(row), row.updated_at
            )
            for row in self.session.execute(query).all()
            if row.task_id in self.dag_version(row.dag_version_id).guarded
        ]

    def signal_triggers(self) -> list[tuple[int, str, str, str, datetime]]:
        """For each task deferred on a ``SignalTrigger``: the trigger, Dag, run and name, and since when."""
        query = select(Trigger, TI.dag_id, TI.run_id).join(TI, TI.trigger_id == Trigger.id)
        rows = self.session.execute(query.where(Trigger.classpath == SIGNAL_TRIGGER, TI.state == "deferred"))
        return [
            (trigger.id, dag_id, run_id, trigger.kwargs["name"], trigger.created_date)
            for trigger, dag_id, run_id in rows
        ]
