"""Reading single runs, tasks and Dags."""

from __future__ import annotations

import threading
from datetime import datetime, timedelta
from typing import Any, Literal
from uuid import UUID

from airflow._shared.timezones.timezone import utcnow
from airflow.configuration import conf
from airflow.jobs.job import Job, health_check_threshold
from airflow.models.dag import DagModel
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from airflow.utils.types import DagRunTriggeredByType
from cachetools import LRUCache
from sqlalchemy import Select, and_, bindparam, select
from sqlalchemy.orm import Session

from airflow_blocked.core.address import Address
from airflow_blocked.core.graph import Vertex
from airflow_blocked.core.protocol import NotFound
from airflow_blocked.provider.marks import GUARD_MARK
from airflow_blocked.provider.metadata.attempts import IS_CURRENT, TRY_NUMBER
from airflow_blocked.provider.metadata.views import DagView, RunView, TaskView

TASK = (TI.id, TI.dag_id, TI.run_id, TI.task_id, TI.map_index, TI.state, TRY_NUMBER, TI.max_tries)
_RUN = (
    DagRun.dag_id,
    DagRun.run_id,
    DagRun.state,
    DagRun.created_at,
    DagRun.start_date,
    DagRun.clear_number,
    DagRun.triggered_by,
)
IN_ITS_RUN = and_(DagRun.dag_id == TI.dag_id, DagRun.run_id == TI.run_id)
# A file that fails to import makes its Dags stale too, but they have not been removed.
DAG_EXISTS = ~DagModel.is_stale | DagModel.has_import_errors

_dags: LRUCache[UUID, DagView] = LRUCache(256)
_dags_lock = threading.Lock()

# Built once, because every command runs it.
_RUN_AND_TASK = (
    select(*TASK, *_RUN)
    .join(DagRun, IN_ITS_RUN)
    .where(*(getattr(TI, name) == bindparam(name) for name in Address._fields))
)


def at(address: Address) -> Any:
    return and_(any_try_at(address), IS_CURRENT)


def any_try_at(address: Address) -> Any:
    dag_id, run_id, task_id, map_index = address
    return and_(TI.dag_id == dag_id, TI.run_id == run_id, TI.task_id == task_id, TI.map_index == map_index)


def task_view(row: Any) -> TaskView:
    return TaskView(str(row[0]), *row[1 : len(TASK)])


def _run_view(row: Any) -> RunView:
    dag_id, run_id, state, created_at, started_at, clear_number, triggered_by = row[-len(_RUN) :]
    is_test = triggered_by is DagRunTriggeredByType.TEST
    return RunView(dag_id, run_id, str(state), created_at, started_at, clear_number, is_test)


class Lookups:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._running: dict[str, bool] = {}

    def run(self, dag_id: str, run_id: str) -> RunView | None:
        row = self.session.execute(
            select(*_RUN).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)
        ).first()
        return _run_view(row) if row else None

    def task(self, address: Address) -> TaskView | None:
        row = self.session.execute(select(*TASK).where(at(address))).first()
        return task_view(row) if row else None

    def run_and_task(self, address: Address) -> tuple[RunView, TaskView]:
        row = self.session.execute(_RUN_AND_TASK, address._asdict()).first()
        if row is None:
            raise NotFound("The task instance has been deleted.")
        return _run_view(row), task_view(row)

    def tasks(self, dag_id: str, run_id: str) -> list[TaskView]:
        query = select(*TASK).where(TI.dag_id == dag_id, TI.run_id == run_id)
        return [task_view(row) for row in self.session.execute(query.order_by(TI.task_id, TI.map_index))]

    def upstream_ran_again(self, address: Address, since: datetime) -> bool:
        """Whether a task before this one has begun a second or later try since then."""
        dag_id, run_id, task_id, map_index = address
        again = (TI.dag_id == dag_id, TI.run_id == run_id, TI.start_date > since, TRY_NUMBER > 1)
        others = select(TI.task_id, TI.map_index).where(*again, TI.task_id != task_id, IS_CURRENT)
        if not (found := self.session.execute(others).all()):
            return False
        vertices = self.dag(dag_id, run_id).vertices
        upstream: set[str] = set()
        edge = {task_id} & vertices.keys()
        while edge := {up for each in edge for up in vertices[each].upstream} - upstream:
            upstream |= edge
        return any(
            # Within a mapped group, a task follows only those of its own index.
            other in upstream
            and (index == map_index or not _share_a_group(vertices[other], vertices[task_id]))
            for other, index in found
        )

    def team(self, dag_id: str) -> str | None:
        multi_team = conf.getboolean("core", "multi_team")
        return DagModel.get_team_name(dag_id, session=self.session) if multi_team else None

    def paused_dag_ids(self) -> Select[str]:
        return select(DagModel.dag_id).where(DagModel.is_paused)

    def is_paused(self, dag_id: str) -> bool:
        return self.session.scalar(self.paused_dag_ids().where(DagModel.dag_id == dag_id)) is not None

    def dag_is_removed(self, dag_id: str) -> bool:
        return not self.session.scalar(select(DagModel.dag_id).where(DagModel.dag_id == dag_id, DAG_EXISTS))

    def is_running(self, part: Literal["scheduler", "triggerer"]) -> bool:
        if part not in self._running:
            job_type = f"{part.capitalize()}Job"
            lately = utcnow() - timedelta(seconds=health_check_threshold(job_type, 0))
            alive = (Job.job_type == job_type, Job.state == "running", Job.latest_heartbeat > lately)
            self._running[part] = self.session.scalar(select(Job.id).where(*alive).limit(1)) is not None
        return self._running[part]

    def dag_version(self, version_id: UUID | None) -> DagView:
        with _dags_lock:
            known = _dags.get(version_id) if version_id else DagView()
        if known is not None or version_id is None:
            return known or DagView()
        dag = DBDagBag(load_op_links=False).get_dag(version_id, session=self.session)
        tasks = dag.tasks if dag else []
        view = DagView(
            vertices={task.task_id: _vertex(task) for task in tasks},
            guarded=frozenset(t.task_id for t in tasks if GUARD_MARK in (t.template_fields_renderers or ())),
            teardowns=frozenset(task.task_id for task in tasks if task.is_teardown),
        )
        with _dags_lock:
            _dags[version_id] = view
        return view

    def dag(self, dag_id: str, run_id: str) -> DagView:
        """The newest version that any of the run's tasks has."""
        versions = select(TI.dag_version_id).where(TI.dag_id == dag_id, TI.run_id == run_id).distinct()
        return self.dag_version(max(filter(None, self.session.scalars(versions)), default=None))


def _share_a_group(one: Vertex, other: Vertex) -> bool:
    return one.mapped_group is not None and one.mapped_group == other.mapped_group


def _vertex(task: Any) -> Vertex:
    group = task.get_closest_mapped_task_group()
    rule = getattr(task.trigger_rule, "value", task.trigger_rule)
    return Vertex(frozenset(task.upstream_task_ids), rule, group.group_id if group else None)
