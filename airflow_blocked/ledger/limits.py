"""A plan's caps on money, tokens and the like."""

from __future__ import annotations

from decimal import Decimal

from sqlalchemy import select

from airflow_blocked.core.states import Reason
from airflow_blocked.core.values import added
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Node, Plan, Purse
from airflow_blocked.ledger.transaction import Transaction


def _add(first: dict[str, Decimal], second: dict[str, Decimal]) -> dict[str, Decimal]:
    return {unit: Decimal(f"{total.normalize():f}") for unit, total in added(first, second).items()}


def _lock(tx: Transaction, plan: Plan) -> Purse:
    query = select(Purse).where(Purse.lineage == plan.lineage)
    return tx.lock_or_add(query, lambda: Purse(lineage=plan.lineage, spent={}, extra={}))


def charge(tx: Transaction, plan: Plan, amounts: dict[str, Decimal]) -> None:
    purse = _lock(tx, plan)
    purse.spent = _add(purse.spent, amounts)


def raise_by(tx: Transaction, plan: Plan, amounts: dict[str, Decimal]) -> None:
    purse = _lock(tx, plan)
    purse.extra = _add(purse.extra, amounts)


def standing(tx: Transaction, plan: Plan) -> tuple[dict[str, Decimal], dict[str, Decimal]]:
    """The plan's limits, with what people have added, and what it has spent."""
    purse = tx.session.scalar(select(Purse).where(Purse.lineage == plan.lineage))
    extra = (
        {unit: amount for unit, amount in purse.extra.items() if unit in plan.rules.limits} if purse else {}
    )
    return _add(plan.rules.limits, extra), purse.spent if purse else {}


def left(tx: Transaction, node: Node) -> tuple[dict[str, Decimal], tuple[str, str] | None]:
    """What is left of each limit for this node; and the first that has nothing left, with a sentence."""
    if not node.plan.rules.limits or node.rules.exempt:
        return {}, None
    limits, spent = standing(tx, node.plan)
    rest = {unit: limit - spent.get(unit, 0) for unit, limit in limits.items()}
    for unit, limit in limits.items():
        if rest[unit] <= 0:
            return rest, (
                unit,
                f"The plan has spent {spent.get(unit, 0):f} {unit} of its limit of {limit:f}.",
            )
    return rest, None


def exhausted(tx: Transaction, node: Node) -> tuple[str, str] | None:
    return left(tx, node)[1]


def obstruction(tx: Transaction, node: Node, unit: str, message: str) -> Obstruction:
    command = f"airflow blocked budget {node.plan.dag_id} {node.plan.run_id} --add {unit}=N"
    return Obstruction(
        kind="limit",
        about=node.plan.lineage,
        subject=f"the {unit} limit of {node.plan.dag_id}",
        reason=Reason.POLICY_GUARDRAIL,
        message=message,
        condition=f"a person runs `{command}`",
        # It may have been raised since the task heard.
        next_check_at=None if exhausted(tx, node) else tx.now,
    )
