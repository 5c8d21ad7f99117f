"""What people on call can see. The page, the REST API and the command line all ask here."""

from airflow_blocked.ledger.queries.blocked import BlockPage, BlockRow, blocked_tasks
from airflow_blocked.ledger.queries.causes import (
    CauseDetail,
    CausePage,
    CauseRow,
    cause_detail,
    open_causes,
)
from airflow_blocked.ledger.queries.dependencies import DependencyRow, dependency_rows
from airflow_blocked.ledger.queries.effects import EffectPage, EffectRow, effect_rows
from airflow_blocked.ledger.queries.outline import Box, outline
from airflow_blocked.ledger.queries.reach import EVERYTHING, Reach
from airflow_blocked.ledger.queries.runs import Budget, PlanDetail, PlanRow, budget, plan_detail, recent_plans
from airflow_blocked.ledger.queries.selection import Filter, Window
from airflow_blocked.ledger.queries.tasks import NodeDetail, node_detail
from airflow_blocked.ledger.queries.time_lost import TimeLost, time_lost

__all__ = [
    "EVERYTHING",
    "BlockPage",
    "BlockRow",
    "Box",
    "Budget",
    "CauseDetail",
    "CausePage",
    "CauseRow",
    "DependencyRow",
    "EffectPage",
    "EffectRow",
    "Filter",
    "NodeDetail",
    "PlanDetail",
    "PlanRow",
    "Reach",
    "TimeLost",
    "Window",
    "blocked_tasks",
    "budget",
    "cause_detail",
    "dependency_rows",
    "effect_rows",
    "node_detail",
    "open_causes",
    "outline",
    "plan_detail",
    "recent_plans",
    "time_lost",
]
