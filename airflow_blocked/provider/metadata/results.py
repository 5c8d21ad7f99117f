"""
XComs, and the lengths by which tasks are mapped, as each release stores them.

3.3 keeps a task's XComs by its address, and its length in a table apart. In 3.4 both belong to one try.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.xcom import XCOM_RETURN_KEY, XComModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from airflow_blocked.core.address import Address
from airflow_blocked.provider.metadata.lookups import at
from airflow_blocked.provider.release import SINCE_3_4, only_some_have

_XCom: Any = XComModel
_TaskMap: Any = None if SINCE_3_4 else only_some_have("models.taskmap").TaskMap


def read(session: Session, run_id: str, **which: Any) -> list[Any]:
    """Those of each task's current try, by map index. ``which`` is as for ``XComModel.get_many``."""
    return sorted(session.scalars(_XCom.get_many(run_id=run_id, **which)), key=lambda row: row.map_index)


def write(
    session: Session, address: Address, key: str, value: Any, length: int | None = None, **more: Any
) -> None:
    if SINCE_3_4:
        more["mapped_length"] = length
    elif length is not None:
        session.merge(_TaskMap(**address._asdict(), length=length, keys=None))
    _XCom.set(key, value, **address._asdict(), serialize=False, session=session, **more)


def remove(session: Session, address: Address, key: str | None = None) -> None:
    if SINCE_3_4:
        _XCom.delete_for_attempts(producer_ids=select(TI.id).where(at(address)), key=key, session=session)
    else:
        session.execute(delete(XComModel).filter_by(**address._asdict(), **({"key": key} if key else {})))


def copy(session: Session, dag_id: str, task_ids: Collection[str], source: str, target: str) -> None:
    """Give the unmapped tasks of one run the XComs that they have in another."""
    for row in read(session, source, dag_ids=dag_id, task_ids=list(task_ids), map_indexes=-1):
        address = Address(dag_id, target, row.task_id, -1)
        write(session, address, row.key, row.value, _length(session, row), dag_result=row.dag_result)


def _length(session: Session, row: Any) -> Any:
    if SINCE_3_4:
        return row.mapped_length
    return session.scalar(select(_TaskMap.length).filter_by(**Address.of(row)._asdict()))


def expand(session: Session, task: Any, source: Address, length: int) -> None:
    """Make the instances of ``task``, as if ``source`` had returned a list of that length."""
    dag_id, run_id = source.dag_id, source.run_id
    write(session, source, XCOM_RETURN_KEY, None, length)
    if SINCE_3_4:
        instances = select(TI).where(TI.dag_id == dag_id, TI.run_id == run_id, TI.task_id == task.task_id)
        last: Any = session.scalars(instances.order_by(TI.map_index.desc()).limit(1)).one()
        last.task = task
        last.expand_mapped_task(session=session)
    else:
        _TaskMap.expand_mapped_task(task, run_id, session=session)
    remove(session, source, XCOM_RETURN_KEY)
