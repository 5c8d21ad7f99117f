"""Blocked as a real state for Apache Airflow tasks."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

# Every Airflow process imports this package, so each name is loaded on first use.
_HOMES = {
    "Approval": "runtime.durable.answers",
    "ApprovalGateOperator": "operators.approval",
    "ApprovalTimeout": "core.errors",
    "BlockEvent": "core.event",
    "BlockablePythonOperator": "operators.python",
    "Blocked": "core.errors",
    "Checkpoint": "core.checkpoint",
    "ContinueAsNew": "core.errors",
    "CredentialTrigger": "triggers.credential",
    "Dependency": "core.dependency",
    "Escalation": "core.escalation",
    "GateOperator": "operators.gate",
    "HttpHealthTrigger": "triggers.http",
    "NodeState": "core.states",
    "Plan": "operators.plan",
    "PlanError": "plans.faults",
    "PlanSpec": "plans.spec",
    "Reason": "core.states",
    "Rejected": "core.errors",
    "Retry": "core.retry",
    "Setback": "plans.replanning",
    "SignalTrigger": "triggers.signal",
    "Unstorable": "core.codec",
    "WaitTimeout": "core.errors",
    "approve": "runtime.durable.answers",
    "artifact": "runtime.durable.state",
    "blockable": "operators.guard",
    "check_plan": "plans.loading",
    "continue_as_new": "runtime.durable.state",
    "effect": "runtime.durable.effects",
    "load_plan": "plans.loading",
    "plan_schema": "plans.schema",
    "restore": "runtime.durable.state",
    "run_plan": "plans.running",
    "save": "runtime.durable.state",
    "sleep": "runtime.durable.waits",
    "spend": "runtime.durable.state",
    "step": "runtime.durable.steps",
    "wait_for": "runtime.durable.answers",
    "wait_until": "runtime.durable.waits",
}

__all__ = list(_HOMES)

if TYPE_CHECKING:
    from airflow_blocked.core.checkpoint import Checkpoint as Checkpoint
    from airflow_blocked.core.codec import Unstorable as Unstorable
    from airflow_blocked.core.dependency import Dependency as Dependency
    from airflow_blocked.core.errors import ApprovalTimeout as ApprovalTimeout
    from airflow_blocked.core.errors import Blocked as Blocked
    from airflow_blocked.core.errors import ContinueAsNew as ContinueAsNew
    from airflow_blocked.core.errors import Rejected as Rejected
    from airflow_blocked.core.errors import WaitTimeout as WaitTimeout
    from airflow_blocked.core.escalation import Escalation as Escalation
    from airflow_blocked.core.event import BlockEvent as BlockEvent
    from airflow_blocked.core.retry import Retry as Retry
    from airflow_blocked.core.states import NodeState as NodeState
    from airflow_blocked.core.states import Reason as Reason
    from airflow_blocked.operators.approval import ApprovalGateOperator as ApprovalGateOperator
    from airflow_blocked.operators.gate import GateOperator as GateOperator
    from airflow_blocked.operators.guard import blockable as blockable
    from airflow_blocked.operators.plan import Plan as Plan
    from airflow_blocked.operators.python import BlockablePythonOperator as BlockablePythonOperator
    from airflow_blocked.plans.faults import PlanError as PlanError
    from airflow_blocked.plans.loading import check_plan as check_plan
    from airflow_blocked.plans.loading import load_plan as load_plan
    from airflow_blocked.plans.replanning import Setback as Setback
    from airflow_blocked.plans.running import run_plan as run_plan
    from airflow_blocked.plans.schema import plan_schema as plan_schema
    from airflow_blocked.plans.spec import PlanSpec as PlanSpec
    from airflow_blocked.runtime.durable.answers import Approval as Approval
    from airflow_blocked.runtime.durable.answers import approve as approve
    from airflow_blocked.runtime.durable.answers import wait_for as wait_for
    from airflow_blocked.runtime.durable.effects import effect as effect
    from airflow_blocked.runtime.durable.state import artifact as artifact
    from airflow_blocked.runtime.durable.state import continue_as_new as continue_as_new
    from airflow_blocked.runtime.durable.state import restore as restore
    from airflow_blocked.runtime.durable.state import save as save
    from airflow_blocked.runtime.durable.state import spend as spend
    from airflow_blocked.runtime.durable.steps import step as step
    from airflow_blocked.runtime.durable.waits import sleep as sleep
    from airflow_blocked.runtime.durable.waits import wait_until as wait_until
    from airflow_blocked.triggers.credential import CredentialTrigger as CredentialTrigger
    from airflow_blocked.triggers.http import HttpHealthTrigger as HttpHealthTrigger
    from airflow_blocked.triggers.signal import SignalTrigger as SignalTrigger
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
