"""One run as a plan: its nodes, budgets and generations."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import select

from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.ledger import limits, lookup, plans
from airflow_blocked.ledger.queries.blocked import blocked_tasks, graph_with, rows_behind
from airflow_blocked.ledger.queries.history import HistoryLine, history, undelivered
from airflow_blocked.ledger.queries.reach import Reach
from airflow_blocked.ledger.queries.selection import Filter, Window
from airflow_blocked.ledger.tables import Event, Message, Node, Plan
from airflow_blocked.ledger.transaction import Transaction

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import RunView

_EVERY_TASK = Window(1_000_000)


class NodeRow(BaseModel):
    task_id: str
    map_index: int
    label: str
    state: NodeState
    reason: Reason | None
    note: str | None
    cause: str | None = Field(description="What it is blocked on, itself or through its root cause.")
    retries: int
    crashes: int


class Use(NamedTuple):
    name: str
    spent: Decimal
    limit: Decimal | None
    is_retries: bool = False

    @property
    def share(self) -> float | None:
        if self.limit is None:
            return None
        return float(self.spent / self.limit) if self.limit else 1.0


class Budget(BaseModel):
    retry_budget: int | None = None
    retries_spent: int = 0
    started_at: datetime | None = None
    deadline: datetime | None = None
    limits: dict[str, Decimal] = {}
    spent: dict[str, Decimal] = {}

    def uses(self) -> list[Use]:
        limit = None if self.retry_budget is None else Decimal(self.retry_budget)
        return [
            Use("retries", Decimal(self.retries_spent), limit, is_retries=True),
            *(
                Use(name, self.spent.get(name, Decimal(0)), self.limits.get(name))
                for name in {**self.limits, **self.spent}
            ),
        ]


class PlanRow(BaseModel):
    run_id: str
    generation: int
    started_at: datetime | None
    ended_at: datetime | None
    retries_spent: int
    stop: str | None = Field(description="`cancelled`, `fail_fast` or `continued`, if it was stopped.")


class PlanDetail(BaseModel):
    dag_id: str
    run_id: str
    state: str = Field(description="Airflow's state of the run, or `suspended` or `cancelled`.")
    has_ended: bool
    guarded: bool = Field(description="Whether any of its tasks is.")
    generation: int
    budget: Budget
    generations: list[PlanRow] = Field(
        description="All runs of the plan, the latest first, if it has several."
    )
    undelivered: list[str]
    nodes: list[NodeRow]
    history: list[HistoryLine]


def budget(tx: Transaction, dag_id: str, run_id: str) -> Budget:
    plan = plans.find(tx, plans.find_run(tx, dag_id, run_id))
    return budget_of(tx, plan) if plan else Budget()


def budget_of(tx: Transaction, plan: Plan) -> Budget:
    limit, (caps, spent) = plan.rules.retry_budget, limits.standing(tx, plan)
    return Budget(
        limits=caps,
        spent=spent,
        retry_budget=None if limit is None else limit + plan.extra_retries,
        retries_spent=plan.retries,
        started_at=plan.started_at,
        deadline=plan.deadline,
    )


def _plan_row(plan: Plan) -> PlanRow:
    return PlanRow(
        run_id=plan.run_id,
        generation=plan.generation,
        started_at=plan.started_at,
        ended_at=plan.ended_at,
        retries_spent=plan.retries,
        stop=plan.stop,
    )


def recent_plans(tx: Transaction, dag_id: str, window: Window) -> list[PlanRow]:
    query = select(Plan).where(Plan.dag_id == dag_id).order_by(Plan.id.desc())
    return [_plan_row(plan) for plan in tx.all(query.limit(window.limit).offset(window.offset))]


def _state(run: RunView, plan: Plan | None) -> str:
    if plan and plan.stop == "cancelled":
        return "cancelled"
    return "suspended" if plan and plan.suspended_by and not run.has_ended else run.state


def _node_rows(tx: Transaction, reach: Reach, run: RunView, plan: Plan | None) -> list[NodeRow]:
    known = lookup.nodes_of(tx, run.dag_id, run.run_id)
    roots = blocked_tasks(tx, reach, Filter(run.dag_id, run.run_id), _EVERY_TASK).blocks
    graph = graph_with(tx, run.dag_id, run.run_id, roots)
    blocked = {row.key: row for row in (*roots, *rows_behind(graph, roots))}
    rows = []
    for key, state in graph.states.items():
        node, row = known.get(key), blocked.get(key)
        stop_note = plan.stop_note if plan and state is NodeState.CANCELLED else None
        rows.append(
            NodeRow(
                task_id=key[0],
                map_index=key[1],
                label=graph.label(key),
                state=row.state if row else state,
                reason=row.reason if row else node.reason if node else None,
                note=row.message if row else node.note if node else stop_note,
                cause=row.cause if row else None,
                retries=node.retries if node else 0,
                crashes=node.crashes if node else 0,
            )
        )
    return rows


def plan_detail(tx: Transaction, reach: Reach, dag_id: str, run_id: str) -> PlanDetail:
    run = plans.find_run(tx, dag_id, run_id)
    plan = plans.find(tx, run)
    kin = tx.all(plans.of_lineage(plan.lineage)) if plan else []
    of_its_nodes = Message.node_id.in_(select(Node.id).where(Node.plan_id == (plan and plan.id)))
    return PlanDetail(
        dag_id=dag_id,
        run_id=run_id,
        state=_state(run, plan),
        has_ended=run.has_ended,
        guarded=bool(tx.airflow.dag(dag_id, run_id).guarded),
        generation=plan.generation if plan else 1,
        budget=budget_of(tx, plan) if plan else Budget(),
        generations=[_plan_row(each) for each in kin] if len(kin) > 1 else [],
        undelivered=[text for _, text in undelivered(tx, of_its_nodes & Message.cause_id.is_(None))],
        nodes=_node_rows(tx, reach, run, plan),
        history=history(tx, (Event.plan_id == plan.id) & Event.node_id.is_(None)) if plan else [],
    )
