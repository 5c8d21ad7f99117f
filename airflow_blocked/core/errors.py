"""What a task's code raises to block, and what a wait may raise at it."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.dependency import Trigger
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.core.protocol import Subject
from airflow_blocked.core.states import Reason
from airflow_blocked.core.values import Duration


class Blocked(BaseException):
    """
    Raise this in a guarded task to block it. ``except Exception`` does not catch it.

    :param reason: A ``Reason``, or its name.
    :param message: What is wrong, for the person on call.
    :param retry_after: How long to wait before the task runs again.
    :param until: When to run again: a datetime with a time zone, or any Airflow trigger.
    :param escalation: Who answers for this block.
    """

    def __init__(
        self,
        reason: Reason | str,
        message: str,
        *,
        retry_after: Duration | None = None,
        until: datetime | Trigger | None = None,
        escalation: Escalation | None = None,
    ) -> None:
        super().__init__(reason, message)
        if retry_after is not None and until is not None:
            raise ValueError("Blocked takes retry_after or until. Give only one.")
        self.reason = Reason(reason)
        self.message = str(message)
        self.retry_after = (
            None if retry_after is None else values.duration("retry_after", retry_after, allow_zero=True)
        )
        self.until = check_until(until)
        self.escalation = values.instance("escalation", escalation, Escalation)

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


def check_until(until: datetime | Trigger | None) -> datetime | Trigger | None:
    if isinstance(until, datetime):
        if until.utcoffset() is None:
            raise ValueError(f"until={until!r} has no time zone. Give it one, such as tzinfo=timezone.utc.")
    elif until is not None and (isinstance(until, type) or not isinstance(until, Trigger)):
        raise TypeError(f"until={until!r} must be a datetime or an Airflow trigger.")
    return until


class WaitTimeout(TimeoutError):
    """No signal or answer came in time. Unless it is caught, the task fails with no retry."""


class Rejected(Exception):
    """
    A person said no. Unless it is caught, the task fails with no retry.

    ``by`` is who said it, and ``comment`` their reason.
    """

    def __init__(self, message: str, by: str | None = None, comment: str | None = None) -> None:
        super().__init__(message)
        self.by = by
        self.comment = comment


class ApprovalTimeout(Rejected, WaitTimeout):
    """Nobody answered ``approve`` in time, which counts as a no."""


class ContinueAsNew(BaseException):
    """What ``continue_as_new`` raises. A unit test can catch it and look at ``state``."""

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__("continue_as_new")
        self.state = state


class Waiting(Blocked):
    """A block that this package raises. ``on`` is what the ledger keeps of it, if anything."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        on: Subject | None = None,
        *,
        deadline: datetime | None = None,
        by_design: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(reason, message, **options)
        self.on = on
        self.deadline = deadline
        #: It waits for a time, so it is deferred, and not blocked.
        self.by_design = by_design


def find_blocked(error: BaseException) -> Blocked | None:
    """The ``Blocked`` that ``error`` is, or holds as an exception group."""
    if isinstance(error, Blocked):
        return error
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        return next(filter(None, map(find_blocked, error.exceptions)), None)  # type: ignore[attr-defined]
    return None
