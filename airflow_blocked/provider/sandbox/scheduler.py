"""The scheduler's loop for one Dag, around Airflow's own rules for what may run."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow._shared.timezones.timezone import utcnow
from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.dagbundle import DagBundleModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.tasklog import LogTemplate
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.trigger import TRIGGER_FAIL_REPR, TriggerFailureReason, handle_event_submit
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
from airflow.triggers.base import TriggerEvent
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_blocked.core.address import Address
from airflow_blocked.provider import bootstrap, tasks
from airflow_blocked.provider.metadata.lookups import at
from airflow_blocked.provider.metadata.views import ENDED
from airflow_blocked.provider.sandbox.api import NotSimulated

_BUNDLE = "simulation"
_IS_LIVE = DagRun.state.in_([DagRunState.QUEUED, DagRunState.RUNNING])


class Scheduler:
    def __init__(self, dag: DAG) -> None:
        bootstrap.dag_policy(dag)
        for task in dag.tasks:
            if loop := tasks.loop_around(task.task_group):
                raise NotSimulated(f"A simulation cannot run the loop {loop!r}. Use `airflow dags test`.")
        dag.validate()
        dag.resolve_template_files()
        data = DagSerialization.to_dict(dag)
        data["dag"].pop("deadline", None)
        with create_session() as session:
            session.add_all([DagBundleModel(name=_BUNDLE), LogTemplate(filename="", elasticsearch_id="")])
            session.flush()
            session.add(DagModel(dag_id=dag.dag_id, bundle_name=_BUNDLE, is_paused=False, is_stale=False))
            session.flush()
            # Not `write_dag`, which needs the Dag's source in a file.
            stored = SerializedDagModel(LazyDeserializedDAG(data=data))
            stored.dag_version = DagVersion.write_dag(dag_id=dag.dag_id, bundle_name=_BUNDLE, session=session)
            session.add(stored)
        self._dag = stored.dag

    def trigger(self, run_id: str, conf: dict[str, Any]) -> None:
        now = utcnow()
        self._dag.create_dagrun(
            run_id=run_id,
            logical_date=now,
            data_interval=self._dag.timetable.infer_manual_data_interval(run_after=now),  # type: ignore[arg-type]
            run_after=now,
            conf=conf,
            run_type=DagRunType.MANUAL,
            triggered_by=DagRunTriggeredByType.CLI,
            state=DagRunState.QUEUED,
        )

    def runs(self) -> dict[str, str]:
        """Each run's state, oldest first."""
        with create_session() as session:
            rows = session.execute(select(DagRun.run_id, DagRun.state).order_by(DagRun.id))
            return {run_id: str(state) for run_id, state in rows}

    def count_ended(self) -> int:
        with create_session() as session:
            return session.scalar(select(func.count(TI.id)).where(TI.state.in_(ENDED))) or 0

    def schedule(self) -> list[Address]:
        """Do all that can be done at this instant. Returns the tasks that wait for a worker."""
        states = select(TI.dag_id, TI.run_id, TI.task_id, TI.map_index, TI.state).order_by(
            TI.priority_weight.desc(), TI.run_id, TI.task_id, TI.map_index
        )
        with create_session() as session:
            self._end_timed_out_waits(session)
            before, after = None, session.execute(states).all()
            while before != after:
                for run in session.scalars(select(DagRun).where(_IS_LIVE)).all():
                    self._advance(session, run)
                session.flush()
                session.expire_all()
                before, after = after, session.execute(states).all()
                if scheduled := [Address.of(row) for row in after if row.state == "scheduled"]:
                    return scheduled
        return []

    def _advance(self, session: Session, run: DagRun) -> None:
        run.dag = self._dag
        if run.state == DagRunState.QUEUED:
            run.state, run.start_date = DagRunState.RUNNING, utcnow()
        if (deadline := self._deadline(run)) and deadline < utcnow():
            run.set_state(DagRunState.FAILED)
            for ti in run.get_task_instances(session=session):
                if ti.state not in ENDED:
                    ti.state = TaskInstanceState.SKIPPED
            return
        ready, _ = run.update_state(session=session, execute_callbacks=False)
        run.schedule_tis(ready, session=session)

    def _deadline(self, run: DagRun) -> datetime | None:
        timeout = self._dag.dagrun_timeout
        return run.start_date + timeout if run.start_date and timeout else None

    def _end_timed_out_waits(self, session: Session) -> None:
        late = (TI.state.in_(["deferred", "awaiting_input"]), TI.trigger_timeout < utcnow())
        for ti in session.scalars(select(TI).where(*late)).all():
            if ti.state == "awaiting_input":
                event = TriggerEvent({"error": "Nobody has answered in time.", "error_type": "timeout"})
                handle_event_submit(event, task_instance=ti, session=session)
            else:
                ti.state, ti.trigger_id = TaskInstanceState.SCHEDULED, None
                ti.next_method = TRIGGER_FAIL_REPR
                ti.next_kwargs = {"error": TriggerFailureReason.TRIGGER_TIMEOUT}
        session.flush()

    def lose(self, address: Address) -> None:
        """What Airflow does when a task's process has died."""
        with create_session() as session:
            ti = session.scalars(select(TI).where(at(address))).one()
            ti.task = self._dag.get_task(ti.task_id)
            if ti.state == "running":
                ti.handle_failure(None, session=session)

    def timers(self) -> dict[Address, datetime]:
        """When each task that backs off or has deferred comes back, if nothing wakes it."""
        timers = {}
        with create_session() as session:
            waiting = TI.state.in_(["up_for_retry", "deferred", "awaiting_input"])
            for ti in session.scalars(select(TI).where(waiting)):
                ti.task = self._dag.get_task(ti.task_id)
                if when := ti.next_retry_datetime() if ti.state == "up_for_retry" else ti.trigger_timeout:
                    timers[Address.of(ti)] = when
        return timers

    def reschedules(self) -> dict[Address, tuple[datetime, datetime]]:
        """Since when, and until when, each rescheduled task waits."""
        query = (
            select(TI, TaskReschedule.end_date, TaskReschedule.reschedule_date)
            .join(TaskReschedule, TaskReschedule.ti_id == TI.id)
            .where(TI.state == "up_for_reschedule")
        )
        with create_session() as session:
            rows = session.execute(query.order_by(TaskReschedule.id))
            return {Address.of(ti): (since, until) for ti, since, until in rows}

    def run_deadlines(self) -> list[datetime]:
        if not self._dag.dagrun_timeout:
            return []
        with create_session() as session:
            return list(filter(None, map(self._deadline, session.scalars(select(DagRun).where(_IS_LIVE)))))
