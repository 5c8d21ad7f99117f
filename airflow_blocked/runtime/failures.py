"""Describing an exception to the ledger."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.sdk import RetryAction, RetryDecision
from msgspec.structs import replace

from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.dependency import Trigger
from airflow_blocked.core.errors import Blocked, Rejected, Waiting, WaitTimeout, find_blocked
from airflow_blocked.core.escalation import chain_of
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.protocol import Failure
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Credential, Verdict
from airflow_blocked.provider import secrets
from airflow_blocked.provider.marks import SIGNAL_TRIGGER
from airflow_blocked.provider.redaction import safe_text
from airflow_blocked.runtime.inputs import hash_value
from airflow_blocked.runtime.node import Node

log = logging.getLogger(__name__)

_TIME_TRIGGERS = "airflow.providers.standard.triggers.temporal"
_MAX_CREDENTIALS = 20
_BARE = 60
_FINAL = "_blocked_on_fatal"


def mark_final(error: BaseException, on_fatal: str) -> None:
    """A step's own ``Retry`` has given up on it, so the task's does not begin."""
    with suppress(AttributeError):
        setattr(error, _FINAL, on_fatal)


def message_of(error: BaseException) -> str:
    text = _named(error)
    # A wrapper, such as that of Airflow's HttpHook, often leaves out which call it was.
    behind = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if behind and len(text) < _BARE and not isinstance(error, Blocked):
        text += f" ({_named(behind)})"
    return safe_text(text)


def _named(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def describe(error: BaseException, node: Node) -> tuple[Failure, Blocked | None]:
    """What ``error`` means, and the ``Blocked`` that says so, if any."""
    blocked = find_blocked(error)
    said = None if blocked else _ask_author(error, node)
    if blocked := blocked or (said if isinstance(said, Blocked) else None):
        return _of_blocked(blocked), blocked
    if isinstance(error, Rejected | WaitTimeout):
        return Failure(message_of(error), final=True), None
    if on_fatal := getattr(error, "__dict__", {}).get(_FINAL):
        return Failure(
            message_of(error), Verdict(Reason.NON_RETRYABLE_ERROR), raised=on_fatal == "block"
        ), None
    verdict = verdict_on(error) or Verdict()
    if isinstance(said, str):
        verdict = replace(verdict, reason=None if said == "transient" else Reason(said))
    elif isinstance(error, (Unstorable, *node.retry.non_retryable)):
        verdict = replace(verdict, reason=Reason.NON_RETRYABLE_ERROR)
    message = safe_text(f"{verdict.missing} was not found.") if verdict.missing else message_of(error)
    return Failure(message, verdict), None


def verdict_on(error: BaseException) -> Verdict | None:
    """By the built-in rules, if they know it."""
    from airflow_blocked.classify import recognise  # A healthy task never pays for this import.

    return recognise(error, now=datetime.now(timezone.utc))


def authors_reason(error: BaseException, node: Node) -> str | None:
    said = error if isinstance(error, Blocked) else _ask_author(error, node)
    return said.reason if isinstance(said, Blocked) else said


def _ask_author(error: BaseException, node: Node) -> Blocked | str | None:
    if node.settings.classify is None:
        return None
    try:
        said = node.settings.classify(error)
        return said if said is None or said == "transient" or isinstance(said, Blocked) else Reason(said)
    except Blocked as blocked:
        return blocked
    except Exception:
        log.exception("The task's classify function failed, so the built-in rules decide.")
        return None


def _of_blocked(blocked: Blocked) -> Failure:
    failure = Failure(
        message=safe_text(blocked.message),
        verdict=Verdict(blocked.reason, retry_after=blocked.retry_after, refused=True),
        raised=True,
        escalation=chain_of(blocked.escalation),
    )
    if isinstance(blocked, Waiting):
        failure = replace(failure, on=blocked.on, by_design=blocked.by_design, deadline=blocked.deadline)
    until = blocked.until
    if until is None:
        return failure
    at = time_of(until)
    if isinstance(until, datetime) or at is not None:
        assert at is not None
        return replace(
            failure, until=plain(at) if isinstance(at, datetime) else datetime.now(timezone.utc) + at
        )
    classpath, kwargs = _identify(until)
    if classpath == SIGNAL_TRIGGER:
        return replace(failure, signal=kwargs["name"])
    return replace(failure, trigger=(_hash_trigger([classpath, kwargs]), type(until).__name__))


def _hash_trigger(serialized: object) -> str:
    try:
        return fingerprint(serialized)
    except TypeError:
        return hash_value(serialized)


def time_of(until: datetime | Trigger) -> datetime | timedelta | None:
    """When a wait ends, if only time ends it. The ledger's clock then serves, and tests can skip it."""
    if isinstance(until, datetime):
        return until
    if type(until).__module__ != _TIME_TRIGGERS:
        return None
    at: datetime = until.moment  # type: ignore[attr-defined]
    # A TimeDeltaTrigger fixes its moment when it is made, which for a gate is at every parse.
    is_relative = type(until).__name__ == "TimeDeltaTrigger"
    return plain(at) - datetime.now(timezone.utc) if is_relative else at


def plain(moment: datetime) -> datetime:
    return datetime.fromtimestamp(moment.timestamp(), timezone.utc)


def _identify(trigger: Trigger) -> tuple[str, dict[str, Any]]:
    try:
        return trigger.serialize()
    except Exception:
        return type(trigger).__qualname__, {}  # The error is shown when the trigger is to be run.


def with_credentials(failure: Failure, read: Iterable[Credential]) -> Failure:
    """Say which Connections and Variables could mend a credential error."""
    if failure.verdict.reason is not Reason.CREDENTIAL_OR_PERMISSION_MISSING:
        return failure
    missing = failure.verdict.missing
    credentials = (missing,) if missing else tuple(sorted(list(read)[-_MAX_CREDENTIALS:]))
    return replace(failure, credentials=credentials, credential_hash=hash_of(credentials))


def hash_of(credentials: tuple[Credential, ...]) -> str:
    try:
        return secrets.hash_values(credentials)
    except Exception:
        log.exception("Could not read %s.", ", ".join(map(str, credentials)))
        return ""


def with_policy(failure: Failure, decision: RetryDecision, node: Node) -> Failure:
    """Apply what the author's own ``retry_policy`` says."""
    if decision.action is RetryAction.FAIL:
        return replace(failure, final=True)
    if decision.action is RetryAction.RETRY:
        fatal = failure.verdict.reason is Reason.NON_RETRYABLE_ERROR and node.may_run_again
        verdict = replace(failure.verdict, reason=None) if fatal else failure.verdict
        return replace(failure, verdict=verdict, delay=decision.retry_delay)
    return failure
