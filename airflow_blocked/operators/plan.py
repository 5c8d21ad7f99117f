"""The policy for one run of a Dag."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Literal

from airflow.sdk import DAG

from airflow_blocked.core import values
from airflow_blocked.core.escalation import Escalation, chain_of
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.rules import PlanRules
from airflow_blocked.core.values import Duration
from airflow_blocked.operators.guard import blockable
from airflow_blocked.operators.policy import install, new_node, policy_of
from airflow_blocked.provider import tasks
from airflow_blocked.provider.marks import PLAN_ATTRIBUTE
from airflow_blocked.runtime.node import NodeSettings, PlanSettings

_NO_SETTINGS = NodeSettings()


class Plan:
    """
    The policy for one run of a Dag.

    :param retry_budget: Retries that all of the run's tasks may spend together.
    :param timeout: Wall-clock time after which every unfinished task ends.
    :param limits: Caps on what ``spend`` charges in all generations, such as ``{"usd": 5}``.
    :param fail_fast: After a task fails, start nothing more. Running tasks finish.
    :param compensate: If the plan fails or is cancelled, undo its effects, newest first.
    :param max_generations: How many runs ``continue_as_new`` may make of it, the first included.
    :param on_exhausted: ``"block"`` asks the owner for more when a budget is spent.
    :param default_retry: For tasks with no retries of their own. It also says that every body in the
        Dag may run again after a block.
    :param escalation: Who answers for blocks that name nobody nearer.
    """

    def __init__(
        self,
        retry_budget: int | None = None,
        timeout: Duration | None = None,
        limits: Mapping[str, float | Decimal] | None = None,
        fail_fast: bool = False,
        compensate: bool = False,
        on_exhausted: Literal["fail", "block"] = "fail",
        max_generations: int = 100,
        default_retry: Retry | None = None,
        escalation: Escalation | None = None,
    ) -> None:
        self.escalation = values.instance("escalation", escalation, Escalation)
        self.default_retry = values.instance("default_retry", default_retry, Retry)
        self.retry_budget = (
            None if retry_budget is None else values.count("retry_budget", retry_budget, least=0)
        )
        self.timeout = values.optional_duration("timeout", timeout)
        self.fail_fast = values.choice("fail_fast", fail_fast, True, False)
        self.on_exhausted: Literal["fail", "block"] = values.choice(
            "on_exhausted", on_exhausted, "fail", "block"
        )
        self.limits = {} if limits is None else values.amounts("limits", limits)
        self.compensate = values.choice("compensate", compensate, True, False)
        self.max_generations = values.count("max_generations", max_generations, least=1)
        rules = PlanRules(
            limits=self.limits,
            compensate=self.compensate,
            max_generations=self.max_generations,
            retry_budget=self.retry_budget,
            timeout=self.timeout,
            fail_fast=self.fail_fast,
            on_exhausted=self.on_exhausted,
            escalation=chain_of(escalation),
        )
        self._settings = PlanSettings(rules, default_retry, escalation)

    def apply(self, dag: DAG) -> DAG:
        """Guard the Dag's tasks, whatever their operator, and return the Dag."""
        if not isinstance(dag, DAG):
            raise TypeError(
                f"Plan.apply takes a Dag, and got {dag!r}. Call a @dag function first: apply(my_dag())."
            )
        if getattr(dag, PLAN_ATTRIBUTE, self) is not self:
            raise ValueError(f"Dag {dag.dag_id!r} already has a plan. Put all the settings in one.")
        setattr(dag, PLAN_ATTRIBUTE, self)
        if self.compensate:
            from airflow_blocked.operators import compensate

            compensate.add_to(dag, self.default_retry)
        for task in dag.tasks:
            policy = policy_of(task)
            if policy and policy.node.plan is not self._settings:
                install(tasks.fields_of(task), replace(policy.node, plan=self._settings))
            elif not policy and not tasks.never_runs(task):
                self._adopt(task)
        return dag

    def __deepcopy__(self, memo: object) -> Plan:
        return self

    def _adopt(self, task: tasks.Task) -> None:
        fields = tasks.fields_of(task)
        node = new_node(
            fields, task, _NO_SETTINGS, retries_given=tasks.retries_were_given(task), adopted=True
        )
        install(fields, replace(node, plan=self._settings))
        if isinstance(task, tasks.MappedOperator):
            task.operator_class = blockable(task.operator_class)
            task.template_fields_renderers = tasks.marked(task.template_fields_renderers)
        else:
            task.__class__ = blockable(type(task))
