"""grpc, google-api-core and google-auth."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import class_names, dig
from airflow_blocked.classify.meanings import Finding, Rules, wrapped
from airflow_blocked.classify.retry_info import delay_in_details, delay_in_trailer
from airflow_blocked.classify.status import (
    by_response,
    by_status,
    clears_by_itself,
    status_of,
)
from airflow_blocked.core.verdict import Verdict

_GRPC_CODES = {
    "RESOURCE_EXHAUSTED": meanings.THROTTLED,
    # Also what a connection that breaks in mid-call gives.
    "UNAVAILABLE": meanings.LOST_REPLY,
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED"), meanings.DENIED),
    **dict.fromkeys(("INVALID_ARGUMENT", "OUT_OF_RANGE"), meanings.BAD_REQUEST),
    **dict.fromkeys(("NOT_FOUND", "FAILED_PRECONDITION"), meanings.TRANSIENT_REFUSAL),
    "UNIMPLEMENTED": meanings.PERMANENT,
}
_THROTTLING_REASONS = {
    "rateLimitExceeded",
    "userRateLimitExceeded",
    "jobRateLimitExceeded",
    "RATE_LIMIT_EXCEEDED",
}


def _rpc_error(error: Any, now: datetime) -> Finding:
    # A call that is still running is an RpcError too, and asking for its code would wait for it.
    if not callable(dig(error, "code")) or (callable(dig(error, "done")) and not error.done()):
        return None
    code, details = error.code().name, error.details() or ""
    # grpc has no codes of its own for these two.
    if code == "RESOURCE_EXHAUSTED" and "message larger than max" in details:
        return meanings.PERMANENT
    if code == "UNAVAILABLE" and details.startswith("failed to connect to all addresses"):
        # Not a refusal: a server can pass on these very words from a call of its own.
        return meanings.UNAVAILABLE
    trailers = dict(tuple(error.trailing_metadata() or ()))
    verdict = by_status(None, now, headers=trailers, means=_GRPC_CODES.get(code, meanings.TRANSIENT))
    return _with_delay(verdict, delay_in_trailer(trailers.get("grpc-status-details-bin", b"")))


def _call_error(error: Any, now: datetime) -> Finding:
    response = error.response
    if "grpc.RpcError" in class_names(response):
        return wrapped(response)
    reasons = {error.reason, *(dig(entry, "reason") for entry in error.errors or ())}
    means = meanings.THROTTLED if reasons & _THROTTLING_REASONS else None
    if status_of(response) == error.code is not None:
        verdict = by_response(response, now, means=means)
    elif means is None and error.grpc_status_code is not None:
        verdict = _GRPC_CODES.get(dig(error.grpc_status_code, "name"), meanings.TRANSIENT)
    else:
        verdict = by_status(error.code, now, means=means)
    # With no failed reply, this is how a job or operation ended, and it may have done part of its work.
    if (status_of(response) or 0) < 400:
        verdict = replace(verdict, refused=False)
    return _with_delay(verdict, delay_in_details(error.details))


def _with_delay(verdict: Verdict, delay: timedelta | None) -> Verdict:
    return (
        replace(verdict, retry_after=verdict.retry_after or delay) if clears_by_itself(verdict) else verdict
    )


def _refresh_error(error: Any, now: datetime) -> Finding:
    # With a cause, it is the way to the token server that failed, and not the credential.
    return None if error.retryable or error.__cause__ is not None else meanings.DENIED


RULES: Rules = {
    "grpc.RpcError": _rpc_error,
    "google.GoogleAPICallError": _call_error,
    "google.RetryError": lambda error, now: wrapped(error.cause),
    "google.DefaultCredentialsError": meanings.DENIED,
    "google.RefreshError": _refresh_error,
}
