"""What the Execution API does for one launch, with no HTTP."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import msgspec
from airflow._shared.timezones.timezone import utcnow
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.trigger import Trigger
from airflow.sdk.api.datamodels import _generated as wire
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_blocked.core.address import Address
from airflow_blocked.core.protocol import KEY_PREFIX, Refusal, Request
from airflow_blocked.ledger import commands
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider import xcoms
from airflow_blocked.provider.metadata import attempts, results
from airflow_blocked.provider.metadata.lookups import at

#: By name, as not every release has them all.
_OF_NO_CONSEQUENCE = {
    "SetRenderedFields",
    "SetRenderedMapIndex",
    "MaskSecret",
    "SetExecutionTimeout",
    "UpdateDagRunNote",
}


class NotSimulated(NotImplementedError):
    """The Dag needs something of Airflow that a simulation does not have."""


def _index(message: Any) -> int:
    return -1 if message.map_index is None else int(message.map_index)


def _about(message: Any) -> Address:
    return Address(message.dag_id, message.run_id, message.task_id, _index(message))


def _not_found(kind: ErrorType) -> comms.ErrorResponse:
    return comms.ErrorResponse(error=kind, detail={})


def return_values(run_id: str) -> dict[tuple[str, int], Any]:
    with create_session() as session, xcoms.mappings_as_written():
        returned = results.read(session, run_id, key=XCom.XCOM_RETURN_KEY)
        return {(row.task_id, row.map_index): XCom.deserialize_value(row) for row in returned}


class Api:
    def __init__(self, begin: Callable[[], AbstractContextManager[Transaction]]) -> None:
        self._begin = begin
        self._task_state: dict[tuple[Address, str], Any] = {}

    def start(self, address: Address) -> tuple[Mapping[str, Any], wire.TIRunContext] | None:
        """The task instance's fields and its context. ``None`` if it is no longer scheduled."""
        with create_session() as session:
            ti = session.scalar(select(TI).where(at(address), TI.state == "scheduled"))
            if ti is None:
                return None
            ti.start_date = ti.start_date if ti.next_method and ti.start_date else utcnow()
            ti.state, ti.end_date, ti.retry_delay_override = TaskInstanceState.RUNNING, None, None
            if not ti.next_method:
                results.remove(session, address)
            run = {name: getattr(ti.dag_run, name, None) for name in wire.DagRun.model_fields}
            reschedules = select(func.count()).where(TaskReschedule.ti_id == ti.id)
            context = wire.TIRunContext(
                dag_run=wire.DagRun.model_validate({**run, "consumed_asset_events": []}),
                task_reschedule_count=session.scalar(reschedules),
                max_tries=ti.max_tries,
                should_retry=ti.max_tries != 0 and ti.try_number <= ti.max_tries,
                next_method=ti.next_method,
                next_kwargs=ti.next_kwargs,
            )
            names = ("id", "dag_id", "run_id", "task_id", "map_index", "try_number", "dag_version_id")
            return {name: getattr(ti, name) for name in (*names, "max_tries", "start_date")}, context

    def answer(self, address: Address, message: Any) -> Any:
        match message:
            case comms.SetTaskStateStore() | comms.GetTaskStateStore() if message.key.startswith(KEY_PREFIX):
                return self._command(address, message)
            case comms.SetTaskStateStore():
                self._task_state[address, message.key] = message.value
            case comms.GetTaskStateStore() if (address, message.key) in self._task_state:
                return comms.TaskStateStoreResult(value=self._task_state[address, message.key])
            case comms.GetTaskStateStore():
                return _not_found(ErrorType.TASK_STORE_NOT_FOUND)
            case comms.DeleteTaskStateStore():
                self._task_state.pop((address, message.key), None)
            case comms.GetVariable():
                return _not_found(ErrorType.VARIABLE_NOT_FOUND)
            case comms.GetConnection():
                return _not_found(ErrorType.CONNECTION_NOT_FOUND)
            case comms.GetPrevSuccessfulDagRun():
                return comms.PrevSuccessfulDagRunResult()
            case comms.ValidateInletsAndOutlets():
                return comms.InactiveAssetsResult(inactive_assets=[])
            case _ if type(message).__name__ in _OF_NO_CONSEQUENCE:
                pass
            case _:
                with create_session(scoped=False) as session:
                    return _from_tables(session, address, message)
        return None

    def _command(self, address: Address, message: Any) -> Any:
        try:
            with self._begin() as tx:
                if isinstance(message, comms.SetTaskStateStore):
                    return commands.apply(tx, address, msgspec.convert(message.value, Request))
                reply = commands.read(tx, address, message.key.removeprefix(KEY_PREFIX))
                return reply and comms.TaskStateStoreResult(value=json.loads(reply))
        except Refusal as refusal:
            raise AirflowRuntimeError(comms.ErrorResponse(detail={"blocked_refusal": str(refusal)})) from None


def _from_tables(session: Session, address: Address, message: Any) -> Any:
    def values(map_index: int | None = None) -> list[Any]:
        which = {"dag_ids": message.dag_id, "task_ids": message.task_id, "map_indexes": map_index}
        return [row.value for row in results.read(session, message.run_id, key=message.key, **which)]

    dag_id, run_id, _, _ = address
    match message:
        case comms.SetXCom():
            results.write(session, _about(message), message.key, message.value, message.mapped_length)
        case comms.DeleteXCom():
            results.remove(session, _about(message), message.key)
        case comms.GetXCom():
            found = values(_index(message))
            return comms.XComResult(key=message.key, value=found[0] if found else None)
        case comms.GetXComCount():
            return comms.XComCountResponse(len=len(values()))
        case comms.GetXComSequenceSlice():
            return comms.XComSequenceSliceResult(root=values()[message.start : message.stop : message.step])
        case comms.GetXComSequenceItem():
            found = values()
            if -len(found) <= message.offset < len(found):
                return comms.XComSequenceIndexResult(root=found[message.offset])
            return _not_found(ErrorType.XCOM_NOT_FOUND)
        case comms.GetTaskRescheduleStartDate():
            first = select(func.min(TaskReschedule.start_date)).where(TaskReschedule.ti_id == message.ti_id)
            return comms.TaskRescheduleStartDate(start_date=session.scalar(first))
        case comms.GetTICount(task_ids=[*_], run_ids=[*_]) if message.dag_id == dag_id:
            states = [ti.state or "null" for ti in _named_tasks(session, message)]
            return comms.TICount(count=sum(state in (message.states or states) for state in states))
        case comms.GetTaskStates(task_ids=[*_], run_ids=[*_]) if message.dag_id == dag_id:
            by_run: dict[str, dict[str, Any]] = {}
            for ti in _named_tasks(session, message):
                name = ti.task_id if ti.map_index < 0 else f"{ti.task_id}_{ti.map_index}"
                by_run.setdefault(ti.run_id, {})[name] = ti.state
            return comms.TaskStatesResult(task_states=by_run)
        case comms.SkipDownstreamTasks():
            keys = {tuple(each) if not isinstance(each, str) else (each, -1) for each in message.tasks}
            for ti in session.scalars(select(TI).where(TI.run_id == run_id)):
                if (ti.task_id, ti.map_index) in keys and ti.state not in ("running", "success", "failed"):
                    ti.state, ti.start_date, ti.end_date = TaskInstanceState.SKIPPED, utcnow(), utcnow()
        case _:
            _end_launch(session, session.scalars(select(TI).where(at(address))).one(), message)
    return None


def _named_tasks(session: Session, message: Any) -> list[TI]:
    query = select(TI).where(TI.task_id.in_(message.task_ids), TI.run_id.in_(message.run_ids))
    return [ti for ti in session.scalars(query) if message.map_index in (None, ti.map_index)]


def _end_launch(session: Session, ti: TI, message: Any) -> None:
    if not isinstance(
        message,
        comms.SucceedTask
        | comms.TaskState
        | comms.RetryTask
        | comms.RescheduleTask
        | comms.DeferTask
        | comms.AwaitInputTask,
    ):
        raise NotSimulated(
            f"Task {ti.task_id!r} sent Airflow the request {type(message).__name__}, which a simulation "
            "does not answer. Mock that call, or use `airflow dags test`."
        )
    if ti.state != "running":
        return  # It has been ended from outside, and Airflow refuses the report.
    now = utcnow()
    ti.state = TaskInstanceState(message.state)
    ti.next_method = getattr(message, "next_method", None)
    ti.next_kwargs = getattr(message, "next_kwargs", None)
    match message:
        case comms.DeferTask():
            trigger = Trigger(classpath=message.classpath, kwargs={})
            trigger.encrypted_kwargs = json.dumps(message.trigger_kwargs)
            session.add(trigger)
            session.flush()
            ti.trigger_id = trigger.id
            ti.trigger_timeout = None if message.trigger_timeout is None else now + message.trigger_timeout
        case comms.AwaitInputTask():
            ti.trigger_id, ti.trigger_timeout = (
                None,
                None if message.timeout is None else now + message.timeout,
            )
        case comms.RescheduleTask():
            session.add(TaskReschedule(ti.id, now, now, message.reschedule_date))
        case comms.RetryTask():
            ti.end_date, ti.retry_delay_override = now, message.retry_delay_seconds
            attempts.next_try(ti, session)
        case _:
            ti.end_date = now
