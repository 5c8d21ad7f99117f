"""Ending one run of a plan and starting the next."""

from __future__ import annotations

from datetime import timedelta

from sqlalchemy import select, update

from airflow_blocked.core.protocol import Continue, Noted, Order, Park
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger import journal, nodes, plans
from airflow_blocked.ledger.tables import Effect, Node, Plan
from airflow_blocked.ledger.transaction import Transaction


def run_id_of(plan: Plan, generation: int) -> str:
    # In front, because Airflow keeps ids that start with `scheduled__` and the like for itself.
    return f"gen{generation}__{plan.first_run_id}"[:250]


def continue_as_new(tx: Transaction, node: Node, command: Continue) -> Order:
    """The new run and its plan are made in this one transaction, so there is never none, nor two."""
    plan, generation = node.plan, node.plan.generation + 1
    if plan.stop in ("cancelled", "fail_fast"):
        return nodes.fail(tx, node, plan.stop, plan.stop_note or "")
    if generation > plan.rules.max_generations:
        return nodes.fail(
            tx, node, "max_generations", f"the plan has reached max_generations={plan.generation}"
        )
    carried = tx.airflow.seal(command.state)
    if plan.is_test:
        return _start_over(tx, node, carried)

    run_id = run_id_of(plan, generation)
    if run := tx.airflow.run(plan.dag_id, run_id):
        successor = plans.find(tx, run)
        if successor is None or successor.lineage != plan.lineage:
            return nodes.fail(
                tx, node, "not_retryable", f"another plan has the run id {run_id!r}. Delete that run"
            )
        tx.tell(node, "continued", f"Generation {generation} has been started before, as {run_id}.")
    else:
        successor = plans.lock(tx, tx.airflow.start_run(plan.dag_id, run_id, like=plan.run_id))
        successor.lineage, successor.first_run_id, successor.rules = (
            plan.lineage,
            plan.first_run_id,
            plan.rules,
        )
        successor.generation, successor.carried, successor.suspended_by = (
            generation,
            carried,
            plan.suspended_by,
        )
        tx.airflow.copy_successes(plan.dag_id, node.rules.keeps, plan.run_id, run_id)
        tx.tell(node, "continued", f"Generation {generation} starts as {run_id}.")
    plan.stop, plan.stop_note = "continued", f"the plan goes on as {run_id}"
    plans.stop_tasks(tx, plan)
    return Noted()


def _start_over(tx: Transaction, node: Node, carried: str | None) -> Order:
    """`dags test` runs only one run, so the next generation takes its place in it."""
    plan = node.plan
    plan.generation, plan.carried, plan.retries = plan.generation + 1, carried, 0
    for other in tx.all(select(Node).where(Node.plan_id == plan.id, Node.task_id.not_in(node.rules.keeps))):
        task = tx.airflow.task(other.address)
        journal.erase(tx, [other.id])
        # As in a run of its own, the next generation need not meet this one's receipts.
        tx.session.execute(update(Effect).where(Effect.node_id == other.id).values(node_id=None))
        other.artifacts = ()
        if task:
            nodes.note_clear(tx, other, task)
    for task in tx.airflow.tasks(plan.dag_id, plan.run_id):
        if task.task_id not in node.rules.keeps:
            tx.airflow.clear_if_ended(task.address)
    node.state, node.parked = NodeState.DEFERRED, True
    node.started_at = node.progress_at = tx.now
    tx.tell(node, "continued", f"Generation {plan.generation} starts, in this same test run.")
    return Park(mode="reschedule", wait=timedelta(0))
