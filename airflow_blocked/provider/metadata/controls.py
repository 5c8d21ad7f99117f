"""Changing Airflow's rows. But for a clear, a row that someone else holds is skipped, never waited for."""

from __future__ import annotations

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID

from airflow._shared.timezones.timezone import utcnow
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.db_callback_request import DbCallbackRequest
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.trigger import Trigger
from airflow.triggers.base import TriggerEvent
from airflow.utils.sqlalchemy import with_row_locks
from airflow.utils.state import DagRunState, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import func, or_, select, update

from airflow_blocked.core.address import Address
from airflow_blocked.core.graph import Graph, Key
from airflow_blocked.core.protocol import NotFound, Refusal
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger.tables import Block, Node, Plan
from airflow_blocked.provider.marks import CHECKPOINT_KEY, RESUME_METHOD
from airflow_blocked.provider.metadata import attempts, results
from airflow_blocked.provider.metadata.lookups import TASK, Lookups, at, task_view
from airflow_blocked.provider.metadata.sweeps import BATCH, IS_ITS_TASK, UNSTARTED
from airflow_blocked.provider.metadata.views import ENDED, RunView, TaskView


class Controls(Lookups):
    def _free(self, query: Any, table: Any = TI) -> list[Any]:
        locking = with_row_locks(query, self.session, of=table, skip_locked=True)
        return list(self.session.execute(locking.execution_options(populate_existing=True)).all())

    def _change(self, ids: Collection[UUID], **values: Any) -> None:
        if ids:
            change = update(TI).where(TI.id.in_(ids)).values(**values)
            self.session.execute(change.execution_options(synchronize_session=False))

    def _change_if(self, *conditions: Any, **values: Any) -> bool:
        ids = [row.id for row in self._free(select(TI.id).where(*conditions))]
        self._change(ids, **values)
        return bool(ids)

    def raise_max_tries(self, task: TaskView, to: int) -> int:
        """Returns what the task now has."""
        raised = self._change_if(at(task.address), TI.max_tries == task.max_tries, max_tries=to)
        return to if raised else task.max_tries

    def retry_now(self, task: TaskView) -> None:
        if task.state == "up_for_retry":
            self._change_if(at(task.address), TI.state == task.state, **attempts.retry_at_once(utcnow()))

    def fail_if_running(self, task: TaskView) -> None:
        self._change_if(
            at(task.address), TI.state == "running", state=TaskInstanceState.FAILED, end_date=utcnow()
        )

    def wake(self, address: Address) -> bool:
        """False if the task has yet to park, or its row is busy."""
        for task_id, state in self._free(select(TI.id, TI.state).where(at(address))):
            if state in ("deferred", "awaiting_input"):
                self._change(
                    [task_id], state=TaskInstanceState.SCHEDULED, trigger_id=None, scheduled_dttm=utcnow()
                )
            elif state == "up_for_reschedule":
                self._reschedule(task_id, utcnow())
            return bool(state != "running")
        return False

    def set_timer(self, address: Address, when: datetime) -> bool:
        """Move the time at which Airflow itself brings a parked task back."""
        for task_id, state in self._free(select(TI.id, TI.state).where(at(address))):
            if state == "up_for_reschedule":
                self._reschedule(task_id, when)
                return True
            if state in ("deferred", "awaiting_input"):
                self._change([task_id], trigger_timeout=when)
                return True
        return False

    def _reschedule(self, task_id: UUID, when: datetime) -> None:
        latest = self.session.scalar(
            select(func.max(TaskReschedule.id)).where(TaskReschedule.ti_id == task_id)
        )
        self.session.execute(
            update(TaskReschedule).where(TaskReschedule.id == latest).values(reschedule_date=when)
        )

    def free_triggerer_slots(self) -> None:
        """Take the trigger from parked tasks that watch nothing. ``trigger_timeout`` stays their timer."""
        idle = (
            select(TI.id)
            .select_from(Block)
            .join(Node)
            .join(Plan)
            .join(TI, IS_ITS_TASK)
            .where(
                Block.parked_at.is_not(None),
                ~Block.watching,
                TI.state == "deferred",
                TI.trigger_id.is_not(None),
            )
        )
        self._change([row.id for row in self._free(idle.limit(BATCH))], trigger_id=None)

    def park_unstarted(self, sibling: Address, timer_at: datetime, *, limit: int) -> list[TaskView]:
        """Defer scheduled instances of the same task, as if each had been launched and had parked."""
        same_task = (TI.dag_id == sibling.dag_id, TI.run_id == sibling.run_id, TI.task_id == sibling.task_id)
        known = select(Node.id).join(Plan).where(IS_ITS_TASK).exists()
        # From the end, as the scheduler takes them from the start.
        query = select(*TASK).where(*same_task, *UNSTARTED, ~known).order_by(TI.map_index.desc())
        rows = self._free(query.limit(limit))
        parked = {"next_method": RESUME_METHOD, "next_kwargs": {}, "trigger_timeout": timer_at}
        self._change(
            [row.id for row in rows], state=TaskInstanceState.DEFERRED, start_date=utcnow(), **parked
        )
        return [task_view(row) for row in reversed(rows)]

    def put_checkpoint(self, address: Address, checkpoint: dict[str, Any]) -> None:
        results.write(self.session, address, CHECKPOINT_KEY, checkpoint)

    def fire_trigger(self, trigger_id: int, payload: Any) -> None:
        Trigger.submit_event(trigger_id, TriggerEvent(payload), session=self.session)

    def drop_alerts(self, task: TaskView) -> None:
        """Withdraw the callbacks and mail that the scheduler has queued for this try."""
        for (request,) in self._free(select(DbCallbackRequest), DbCallbackRequest):
            about = json.loads(request.data["req_data"]).get("ti") or {}
            names = ("dag_id", "run_id", "task_id", "map_index", "try_number")
            if all(about.get(name) == getattr(task, name) for name in names):
                self.session.delete(request)

    def end_unfinished(self, dag_id: str, run_id: str, *, spare: Collection[Key] | None, skip: bool) -> None:
        """With ``spare``, those and all running tasks are left alone. Teardowns always are."""
        teardowns = self.dag(dag_id, run_id).teardowns
        unfinished = or_(TI.state.is_(None), TI.state.not_in(ENDED))
        query = select(TI.id, TI.task_id, TI.map_index, TI.state).where(
            TI.dag_id == dag_id, TI.run_id == run_id
        )
        ids = [
            row.id
            for row in self._free(query.where(unfinished))
            if row.task_id not in teardowns
            and (spare is None or (row.state != "running" and (row.task_id, row.map_index) not in spare))
        ]
        now = utcnow()
        self._change(
            ids,
            state=TaskInstanceState.SKIPPED if skip else TaskInstanceState.FAILED,
            start_date=func.coalesce(TI.start_date, now),
            end_date=now,
        )

    def put_back(self, task: TaskView) -> bool:
        """Make a failed task retry, and take back what Airflow concluded from its failure."""
        in_run = (TI.dag_id == task.dag_id, TI.run_id == task.run_id)
        runs = self._free(
            select(DagRun).where(DagRun.dag_id == task.dag_id, DagRun.run_id == task.run_id), DagRun
        )
        failed = self._free(select(TI).where(at(task.address), TI.state == "failed")) if runs else []
        if not failed:
            return False
        (run,), ti = runs[0], attempts.next_try(failed[0][0], self.session)
        ti.state, ti.end_date, ti.retry_delay_override = TaskInstanceState.UP_FOR_RETRY, utcnow(), None

        tasks = self.tasks(task.dag_id, task.run_id)
        graph = Graph(self.dag(task.dag_id, task.run_id).vertices, {t.key: NodeState.PENDING for t in tasks})
        after = {task_id for task_id, _ in graph.with_descendants([task.key])}
        self._change_if(
            *in_run, TI.task_id.in_(after), TI.state == "upstream_failed", state=None, end_date=None
        )
        if run.state in (DagRunState.FAILED, DagRunState.SUCCESS):
            run.state = DagRunState.QUEUED
        return True

    def clear(self, dag_id: str, run_id: str, keys: Collection[Key]) -> int:
        """Clear as a person does in the UI."""
        query = select(TI, attempts.IS_IN_LOOP).where(TI.dag_id == dag_id, TI.run_id == run_id)
        chosen = []
        for ti, is_in_loop in self.session.execute(query).all():
            if (ti.task_id, ti.map_index) not in keys or ti.state in (None, "removed"):
                continue
            # Our graph does not tell the passes apart, so those that have succeeded would run again.
            if is_in_loop and ti.state != "upstream_failed":
                raise Refusal(f"{ti.task_id} has run in a loop. Clear the pass that you mean in Airflow.")
            chosen.append(ti)
        attempts.clear(chosen, self.session)
        return len(chosen)

    def clear_if_ended(self, address: Address) -> bool:
        """Clear one task, and leave its run as it is."""
        ended = [ti for (ti,) in self._free(select(TI).where(at(address), TI.state.in_(ENDED)))]
        attempts.clear(ended, self.session, dag_run_state=False)
        return bool(ended)

    def start_run(self, dag_id: str, run_id: str, *, like: str) -> RunView:
        """A run with the conf of another. It has no logical date, as no two runs may share one."""
        run_conf = self.session.scalar(
            select(DagRun.conf).where(DagRun.dag_id == dag_id, DagRun.run_id == like)
        )
        dag = DBDagBag(load_op_links=False).get_latest_version_of_dag(dag_id, session=self.session)
        if dag is None:
            raise NotFound(f"Dag {dag_id!r} has been removed.")
        dag.create_dagrun(
            run_id=run_id,
            run_after=utcnow(),
            conf=run_conf,
            run_type=DagRunType.OPERATOR_TRIGGERED,
            triggered_by=DagRunTriggeredByType.OPERATOR,
            state=DagRunState.QUEUED,
            session=self.session,
        )
        run = self.run(dag_id, run_id)
        assert run is not None
        return run

    def audit(
        self,
        action: str,
        text: str,
        actor: str,
        dag_id: str | None = None,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int | None = None,
    ) -> None:
        where: dict[str, Any] = {
            "dag_id": dag_id,
            "run_id": run_id,
            "task_id": task_id,
            "map_index": map_index,
        }
        self.session.add(
            Log(event=f"blocked.{action}", owner=actor, extra=json.dumps({"result": text}), **where)
        )
