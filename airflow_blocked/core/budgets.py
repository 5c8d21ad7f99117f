"""What follows a failure or a crash, and who pays for it."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

from msgspec import Struct

from airflow_blocked.core.protocol import Failure
from airflow_blocked.core.rules import NodeRules, PlanRules
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import plural

Budget = Literal["attempts", "retry_budget", "crashes"]


class Account(Struct, frozen=True):
    """What one node has spent, and may spend."""

    node: NodeRules
    plan: PlanRules
    retries: int = 0
    crashes: int = 0
    plan_retries: int = 0
    #: What people have added to the plan's budget.
    plan_extra: int = 0
    #: A notifier would hear of the node's block.
    heard: bool = False

    @property
    def plan_budget(self) -> int | None:
        if self.plan.retry_budget is None or self.node.exempt:
            return None
        return self.plan.retry_budget + self.plan_extra

    @property
    def retries_left(self) -> int:
        left = self.node.attempts - 1 - self.retries
        if self.plan_budget is not None:
            left = min(left, self.plan_budget - self.plan_retries)
        return max(left, 0)

    @property
    def spent(self) -> Budget | None:
        """The budget that cannot pay for another retry."""
        if self.retries_left:
            return None
        return "attempts" if self.retries + 1 >= self.node.attempts else "retry_budget"

    def describe(self, budget: Budget) -> str:
        if budget == "attempts":
            return f"the task has spent its {plural(self.node.attempts, 'attempt')}"
        if budget == "crashes":
            return f"the task has died more often than crashes={self.node.crashes} allows"
        return f"the plan's retry budget is spent (retry_budget={self.plan_budget})"


class Decision(Struct, frozen=True):
    """``wait`` is a block that can clear by itself; ``hold`` is one that only a person can end."""

    action: Literal["retry", "wait", "hold", "fail"]
    pays: Literal["retry", "crash"] | None = None
    #: ``None`` leaves the delay to Airflow.
    delay: timedelta | None = None
    #: The budget that ran out.
    spent: Budget | None = None


def after_failure(account: Account, failure: Failure, *, at_fault: bool, roll: float) -> Decision:
    """
    Decide what follows an error.

    :param at_fault: The dependency serves others, so this outage error is the task's own.
    :param roll: A random number from 0 to 1, for jitter.
    """
    node, verdict = account.node, failure.verdict
    if failure.final:
        return Decision("fail")
    fatal = verdict.reason is Reason.NON_RETRYABLE_ERROR
    if fatal and not node.adopted:
        return Decision("hold" if node.on_fatal == "block" or failure.raised else "fail")

    blocks = verdict.reason is not None and not fatal and not at_fault
    if blocks and not (node.adopted or verdict.may_hide_write):
        return Decision("wait")
    if spent := account.spent:
        if blocks and node.adopted and account.heard:
            return Decision("hold", spent=spent)
        return _exhausted(account, spent)
    if blocks:
        return Decision("wait", pays="retry", delay=failure.delay if node.adopted else timedelta(0))
    delay = failure.delay if failure.delay is not None else backoff(node, account.retries, roll)
    if delay is not None and verdict.retry_after:
        delay = max(delay, verdict.retry_after)
    return Decision("retry", pays="retry", delay=delay)


def after_crash(account: Account, *, in_body: bool) -> Decision:
    """Decide what follows a try that ended with no report."""
    if in_body and account.node.adopted:
        return _exhausted(account, account.spent) if account.spent else Decision("retry", pays="retry")
    if account.crashes < account.node.crashes:
        return Decision("retry", pays="crash")
    return Decision(_exhausted(account, "crashes").action, pays="crash", spent="crashes")


def _exhausted(account: Account, spent: Budget) -> Decision:
    # Here Airflow would have failed the task and raised the alarm, so someone must hear of it.
    would_silence = account.node.adopted and not account.heard and spent != "retry_budget"
    asks = account.plan.on_exhausted == "block" and not account.node.exempt and not would_silence
    return Decision("hold" if asks or account.node.undoes else "fail", spent=spent)


def backoff(node: NodeRules, retries: int, roll: float) -> timedelta | None:
    if not node.delays:
        return None
    return jittered(node.delays[min(retries, len(node.delays) - 1)], node.jitter, roll)


def jittered(delay: timedelta, jitter: float, roll: float) -> timedelta:
    return delay * (1 + jitter * (2 * roll - 1))
