"""What an exception that leaves a task's code means, given all that the launch has seen."""

from __future__ import annotations

import logging
from typing import Any, Literal

from airflow.sdk import RetryDecision, RetryPolicy
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTerminated,
    DagRunTriggerException,
    DownstreamTasksSkipped,
    TaskAwaitingInput,
    TaskDeferred,
)
from msgspec.structs import replace

from airflow_blocked.core.errors import Blocked
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.core.protocol import Failure
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import sentence
from airflow_blocked.core.verdict import Credential
from airflow_blocked.provider import runner
from airflow_blocked.runtime import failures
from airflow_blocked.runtime.node import Node, connection_ids

log = logging.getLogger("airflow_blocked")

Outcome = Literal["succeeded", "skipped", "deferred", "rescheduled", "put_off"]


def outcome_of(signal: BaseException) -> Outcome | None:
    """What Airflow's control signals mean. Two of them look like errors, and are successes."""
    if isinstance(signal, TaskDeferred | TaskAwaitingInput):
        return "deferred"
    if isinstance(signal, AirflowRescheduleException):
        return "rescheduled"
    if isinstance(signal, AirflowSkipException):
        return "skipped"
    if isinstance(signal, DagRunTriggerException):
        return "deferred" if signal.wait_for_completion else "succeeded"
    return "succeeded" if isinstance(signal, DownstreamTasksSkipped) else None


def is_final(error: BaseException) -> bool:
    """Whether Airflow itself would not retry it."""
    return isinstance(error, AirflowFailException | AirflowSensorTimeout | AirflowTaskTerminated)


def is_obstacle(failure: Failure) -> bool:
    """Whether something stands in the task's way, as opposed to being wrong with it."""
    return failure.verdict.reason not in (None, Reason.NON_RETRYABLE_ERROR)


class Diagnosis:
    def __init__(self, node: Node, own_policy: RetryPolicy | None, context: Any) -> None:
        self._node = node
        self._own_policy = own_policy
        self._context = context
        #: What the owner of the next failure should know beside its message.
        self.remark = ""
        #: The error that ended the body, if it came out of a step, an effect or an undo.
        self.out_of_a_call: BaseException | None = None
        #: Those that the author's code has read, in order.
        self.credentials: dict[Credential, None] = {}
        #: What the latest error raised or was classified as, if it blocks by the author's word.
        self.blocked: Blocked | None = None
        #: That of the latest block or question, if it named one.
        self.escalation: Escalation | None = None

    def of(self, error: BaseException, attempt: int) -> tuple[Failure, RetryDecision | None]:
        """With the decision of the task's own policy, if that is to reschedule it and spend nothing."""
        if is_final(error):
            return Failure(failures.message_of(error), final=True), None
        node, context = self._node, self._context
        failure, self.blocked = failures.describe(error, node)
        self.escalation = self.blocked.escalation if self.blocked else self.escalation
        if self.remark:
            failure, self.remark = replace(failure, message=f"{sentence(failure.message)} {self.remark}"), ""
        if error is self.out_of_a_call:
            # A step may be repeated, and an effect has its own record of a write in doubt.
            failure = replace(failure, verdict=replace(failure.verdict, may_hide_write=False))
        named = (Credential("connection", conn_id) for conn_id in connection_ids(context["ti"].task))
        failure = failures.with_credentials(failure, self.credentials or named)
        if self._own_policy and not (is_obstacle(failure) and node.may_run_again):
            try:
                decision = self._own_policy.evaluate(error, attempt, node.attempts - 1, context)
                reschedule = decision if runner.reschedules(decision, context) else None
                return failures.with_policy(failure, decision, node), reschedule
            except Exception:
                log.exception("The task's retry_policy failed, and is passed over.")
        return failure, None
