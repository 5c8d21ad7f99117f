"""Imported by every Airflow process, through the ``airflow.policy`` entry point. Keep it tiny."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext
from typing import Any

from airflow.configuration import conf
from airflow.policies import hookimpl

from airflow_blocked.provider.marks import PLAN_ATTRIBUTE

BACKEND = "airflow_blocked.provider.backend.LedgerBackend"

# A provider's config cannot change a core default, and plugins load too late for the Execution API.
if conf.get("state_store", "backend") == conf.get_default_value("state_store", "backend"):
    conf.set("state_store", "backend", BACKEND)


@hookimpl
def dag_policy(dag: Any) -> None:
    """Guard the tasks that were added to a Dag after its plan was applied."""
    if plan := getattr(dag, PLAN_ATTRIBUTE, None):
        plan.apply(dag)


@hookimpl(wrapper=True)
def task_policy(task: Any) -> Generator[None, Any, Any]:
    """Other policies must not see, or cut, the spare retries that a guarded task has."""
    as_written = getattr(task.retry_policy, "as_written", None)
    with as_written(task) if as_written else nullcontext():
        return (yield)
