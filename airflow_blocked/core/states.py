"""The states of a node, and the reasons for a block."""

from __future__ import annotations

from enum import Enum
from typing import NoReturn


class _Vocabulary(str, Enum):
    def __str__(self) -> str:
        return str(self.value)

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        choices = ", ".join(repr(member.value) for member in cls)
        raise ValueError(f"{value!r} is not a {cls.__name__}. Use one of: {choices}.")


class NodeState(_Vocabulary):
    """Where one task instance of a plan stands."""

    PENDING = "pending"
    READY = "ready"
    RUNNING = "running"
    BLOCKED = "blocked"
    DEFERRED = "deferred"
    RETRY_WAIT = "retry_wait"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in (NodeState.SUCCEEDED, NodeState.FAILED, NodeState.CANCELLED)


class Reason(_Vocabulary):
    """Why a node cannot go on."""

    MISSING_INPUT = "missing_input"
    UPSTREAM_DEPENDENCY = "upstream_dependency"
    EXTERNAL_RATE_LIMIT = "external_rate_limit"
    EXTERNAL_SERVICE_UNAVAILABLE = "external_service_unavailable"
    RESOURCE_CAPACITY = "resource_capacity"
    HUMAN_APPROVAL_REQUIRED = "human_approval_required"
    CREDENTIAL_OR_PERMISSION_MISSING = "credential_or_permission_missing"
    POLICY_GUARDRAIL = "policy_guardrail"
    NON_RETRYABLE_ERROR = "non_retryable_error"

    @property
    def needs_person(self) -> bool:
        """Whether someone must act before a block for this reason can clear."""
        return self in (
            Reason.HUMAN_APPROVAL_REQUIRED,
            Reason.CREDENTIAL_OR_PERMISSION_MISSING,
            Reason.POLICY_GUARDRAIL,
            Reason.NON_RETRYABLE_ERROR,
        )
