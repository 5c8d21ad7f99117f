"""Dependency inversion: a task reads the output of one that is not upstream of it."""

from __future__ import annotations

import logging
from contextlib import AbstractContextManager
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from airflow_blocked.provider import xcoms
from airflow_blocked.provider.marks import CHECKPOINT_KEY

log = logging.getLogger("airflow_blocked")


class DependencyInversion(AirflowFailException):
    """No retry can mend it: the Dag lacks an edge."""


def polls_in_body(task: Any) -> bool:
    from airflow.sdk import BaseSensorOperator  # A healthy task never pays for this import.

    kind = task.operator_class if task.is_mapped else type(task)
    return issubclass(kind, BaseSensorOperator) or hasattr(kind, "only_waits")


def problem(task: Any, source: str, *, polls: bool = False) -> str | None:
    """What is wrong if ``task`` reads ``source``. Code that polls may read a peer."""
    if source == task.task_id or source in task.upstream_task_ids or source not in task.dag.task_dict:
        return None
    if source in task.get_flat_relative_ids(upstream=True):
        return None
    if source in task.get_flat_relative_ids(upstream=False):
        return (
            f"reads the output of {source!r}, which runs only after it. Reverse the edge, or drop the read."
        )
    if polls or polls_in_body(task):
        return None
    return (
        f"reads the output of {source!r}, which is not upstream of it, and so may not have run. "
        f"Add the edge: {source} >> {task.task_id}."
    )


def watch(ti: Any, *, adopted: bool, polls: bool = False) -> AbstractContextManager[None]:
    """An adopted task is only warned, as its Dag may work today by the luck of timing."""
    seen = set()

    def check(*, key: str, dag_id: str, run_id: str, task_id: str, **options: Any) -> None:
        in_this_run = (dag_id, run_id) == (ti.dag_id, ti.run_id) and not options.get("include_prior_dates")
        if not in_this_run or key == CHECKPOINT_KEY or task_id in seen:
            return
        if found := problem(ti.task, task_id, polls=polls):
            text = f"Dependency inversion: {ti.task_id} {found}"
            if not adopted:
                raise DependencyInversion(text)
            log.warning("%s", text)
        seen.add(task_id)

    return xcoms.watching_reads(check)
