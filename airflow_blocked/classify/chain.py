"""Finding the error that counts among causes, contexts, wrappers and groups."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from airflow_blocked.classify.introspection import class_names, dig, restates_context
from airflow_blocked.classify.meanings import TRANSIENT, Finding
from airflow_blocked.classify.rules import RULES
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

_MAX_DEPTH = 100
_MAX_ERRORS = 20_000
_GROUPS = {"builtins.BaseExceptionGroup", "exceptiongroup.BaseExceptionGroup"}
_BUGS = (ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError)
# What a person must fix comes first. An unknown error comes before any wait, which would repeat it for free.
_GROUP_PRECEDENCE = (
    Reason.NON_RETRYABLE_ERROR,
    Reason.CREDENTIAL_OR_PERMISSION_MISSING,
    None,
    Reason.EXTERNAL_SERVICE_UNAVAILABLE,
    Reason.RESOURCE_CAPACITY,
    Reason.EXTERNAL_RATE_LIMIT,
)


def classify(error: BaseException, *, now: datetime) -> Verdict:
    """What ``error`` means. It never raises: whatever is unknown or unreadable is transient.

    ``now`` is timezone-aware, and turns a date that the server named into a wait.
    """
    return recognise(error, now=now) or TRANSIENT


def recognise(error: BaseException, *, now: datetime) -> Verdict | None:
    """As ``classify``, but None if no rule knows the error or any behind it."""
    return _Walk(now).judge(error, depth=0)


class _Walk:
    """One pass over an error and those behind it. A verdict of None means that none was recognised."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        # By identity, as errors can be unhashable. Holding each error keeps its id from being reused.
        self._seen: dict[int, tuple[BaseException, Verdict | None]] = {}

    def judge(self, error: BaseException, depth: int) -> Verdict | None:
        if id(error) in self._seen:
            return self._seen[id(error)][1]
        if depth > _MAX_DEPTH or len(self._seen) > _MAX_ERRORS:
            return TRANSIENT
        self._seen[id(error)] = error, None
        try:
            verdict = self._meaning(error, depth + 1)
            earlier = self._earlier_failure(error, depth + 1) if verdict and verdict != TRANSIENT else None
            if verdict and earlier:
                # A fallback's refusal says nothing of what the first call did.
                verdict = replace(
                    verdict,
                    refused=verdict.refused and earlier.refused,
                    may_hide_write=verdict.may_hide_write or earlier.may_hide_write,
                )
        except Exception:
            verdict = TRANSIENT
        self._seen[id(error)] = error, verdict
        return verdict

    def _meaning(self, error: BaseException, depth: int) -> Verdict | None:
        if _GROUPS.intersection(class_names(error)):
            return _combine([self.judge(member, depth) or TRANSIENT for member in dig(error, "exceptions")])
        finding = _apply_rules(error, self._now)
        if isinstance(finding, Verdict):
            return finding
        if finding is not None:
            return self.judge(finding, depth) or TRANSIENT
        if error.__cause__ is not None:
            return self.judge(error.__cause__, depth)
        if error.__context__ is None or error.__suppress_context__:
            return None
        if restates_context(error):
            return self.judge(error.__context__, depth)
        if isinstance(error, _BUGS):
            return None
        # Raised by something that the handler called: a helper that restates the context, or a fallback
        # with a failure of its own. That is enough to wait on, but not to give up or to call it refused.
        context = self.judge(error.__context__, depth)
        if context is None:
            return None
        return TRANSIENT if context.reason is Reason.NON_RETRYABLE_ERROR else replace(context, refused=False)

    def _earlier_failure(self, error: BaseException, depth: int) -> Verdict | None:
        """The verdict on a separate failure that was being handled when this one happened."""
        for _ in range(_MAX_DEPTH):
            context = error.__context__
            if context is None:
                break
            hidden = error.__suppress_context__ and error.__cause__ is None
            same_failure = context is error.__cause__ or hidden or restates_context(error)
            if not same_failure and (verdict := self.judge(context, depth)):
                return verdict
            error = context
        return None


def _apply_rules(error: BaseException, now: datetime) -> Finding:
    for name in class_names(error):
        rule = RULES.get(name)
        finding = rule(error, now) if callable(rule) else rule
        if finding is not None:
            return finding
    return None


def _combine(members: Sequence[Verdict]) -> Verdict:
    reason = min((member.reason for member in members), key=_GROUP_PRECEDENCE.index)
    hints = [member.retry_after for member in members if member.retry_after]
    return Verdict(
        reason,
        retry_after=None if reason and reason.needs_person else max(hints, default=None),
        refused=all(member.refused for member in members),
        may_hide_write=any(member.may_hide_write for member in members),
        missing=next((m.missing for m in members if m.missing and m.reason is reason), None),
        from_trigger_event=any(member.from_trigger_event for member in members),
    )
