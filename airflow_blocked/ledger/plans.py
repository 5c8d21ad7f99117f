"""The ledger's row for a Dag run."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from sqlalchemy import Select, bindparam, select

from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.protocol import NotFound
from airflow_blocked.core.rules import PlanRules
from airflow_blocked.ledger.tables import Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import RunView

_BY_KEY = select(Plan).where(Plan.key == bindparam("key"))


def key_of(run: RunView) -> str:
    return fingerprint([run.dag_id, run.run_id, run.created_at and run.created_at.timestamp()])


def find_run(tx: Transaction, dag_id: str, run_id: str) -> RunView:
    if run := tx.airflow.run(dag_id, run_id):
        return run
    raise NotFound(f"Dag {dag_id!r} has no run {run_id!r}. `airflow dags list-runs` shows its runs.")


def find(tx: Transaction, run: RunView) -> Plan | None:
    return tx.session.scalar(_BY_KEY, {"key": key_of(run)})


def of_lineage(lineage: str) -> Select[Plan]:
    """A plan's generations, the latest first."""
    return select(Plan).where(Plan.lineage == lineage).order_by(Plan.generation.desc())


def lock(tx: Transaction, run: RunView) -> Plan:
    """The run's plan, made if it has none."""
    key = key_of(run)
    plan = tx.lock_or_add(
        _BY_KEY,
        lambda: Plan(
            key=key,
            dag_id=run.dag_id,
            run_id=run.run_id,
            team=tx.airflow.team(run.dag_id),
            is_test=run.is_test,
            lineage=key,
            first_run_id=run.run_id,
            rules=PlanRules(),
            clear_number=run.clear_number,
        ),
        key=key,
    )
    if run.clear_number > plan.clear_number:
        plan.clear_number = run.clear_number
        reopen(tx, plan)
        for node in tx.all(select(Node).where(Node.id.in_(tx.airflow.cleared_nodes(plan.id)))):
            refund(node)
            node.clear_seen, node.settled = True, False
    return plan


def refund(node: Node) -> None:
    if not node.rules.exempt:
        node.plan.retries = max(node.plan.retries - node.retries - node.step_retries, 0)
    node.retries = node.step_retries = 0


def declare(tx: Transaction, plan: Plan, rules: PlanRules, asks: PlanRules | None) -> None:
    """What a plan given as data asks for holds from its first node on, whichever task comes next."""
    if asks is not None and asks != plan.asked:
        plan.asked, plan.asked_at = asks, tx.now
    later = plan.asked_at - plan.started_at if plan.asked_at and plan.started_at else timedelta(0)
    plan.rules = rules.tightened(plan.asked, max(later, timedelta(0)))


def reopen(tx: Transaction, plan: Plan) -> None:
    """After a person's clear: a fresh clock, and nothing stopped."""
    plan.started_at = tx.now
    plan.ended_at = plan.stop = plan.stop_note = None
    plan.denials = {}


def stop_tasks(tx: Transaction, plan: Plan) -> None:
    """End what a stopped plan has not finished. Only a cancel ends what is under way, or about to fail."""
    spared = select(Node.task_id, Node.map_index).where(Node.plan_id == plan.id, Node.in_body | Node.doomed)
    keys = {(task_id, index) for task_id, index in tx.session.execute(spared)}
    spare = None if plan.stop == "cancelled" else keys
    tx.airflow.end_unfinished(plan.dag_id, plan.run_id, spare=spare, skip=plan.stop == "continued")


def scope_of(plan: Plan) -> list[str | None]:
    """Causes are shared within a team. A test run shares nothing."""
    return [plan.team, plan.key if plan.is_test else None]
