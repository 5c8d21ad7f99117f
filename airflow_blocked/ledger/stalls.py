"""Waits that are the platform's doing: a stalled scheduler, queue or triggerer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlalchemy import select

from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.states import Reason
from airflow_blocked.ledger import blocks, escalations, plans, reconcile
from airflow_blocked.ledger.tables import Cause
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import Stall, TaskView

OWNER = "Airflow's administrators"
#: For each part of the platform: what is wrong, and what would end it.
TROUBLES = {
    "scheduler": ("No scheduler is running.", "a scheduler runs"),
    "triggerer": ("No triggerer is running.", "a triggerer runs"),
    "queue": ("No worker has taken the task from its queue.", "a worker takes it"),
}


def find(tx: Transaction) -> list[Stall]:
    return tx.airflow.stalls(tx.now - tx.settings.stall_after)


def _key(part: str) -> str:
    return fingerprint(["platform", part])


def open_causes(tx: Transaction) -> dict[str, Cause]:
    causes = tx.all(select(Cause).where(Cause.open_key.in_([_key(part) for part in TROUBLES])))
    return {cause.subject: cause for cause in causes}


def report(tx: Transaction) -> None:
    """Keep one cause open for each part that holds up guarded tasks."""
    stalled: set[str] = {stall.part for stall in find(tx)}
    causes = open_causes(tx)
    for part in stalled - causes.keys():
        key = _key(part)
        cause = Cause(key=key, open_key=key, kind="platform", subject=part, opened_at=tx.now, owner=OWNER)
        cause.reason, cause.message = Reason.RESOURCE_CAPACITY, TROUBLES[part][0]
        escalations.join(tx, tx.add(cause), None, needs_person=False)
        tx.record("blocked", cause.message, cause=cause)
        if tx.settings.fallback_notifier:
            escalations.write(tx, "blocked", [key], None, (0,), cause=cause)
    for part in causes.keys() - stalled:
        blocks.close(tx, tx.lock(causes[part]), None, "It has cleared.")


def put_back(task: TaskView, tx: Transaction) -> None:
    """Give another try to a task that Airflow failed as stuck in queued. It counts as a crash."""
    plan = plans.lock(tx, plans.find_run(tx, task.dag_id, task.run_id))
    is_exempt = task.task_id in tx.airflow.dag(task.dag_id, task.run_id).teardowns
    if (is_exempt or not plan.stop) and tx.airflow.put_back(task):
        reconcile.note_never_resumed(tx, task.dag_id, task.run_id, task.key)
        plan.ended_at = None
        text = f"Airflow failed {task.task_id} as stuck in queued. It was put back, and spent no retry."
        tx.record("put_back", text, plan=plan)
