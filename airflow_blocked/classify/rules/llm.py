"""openai and anthropic. Their connection errors are judged by the httpx error that caused them."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import dig
from airflow_blocked.classify.meanings import Finding, Rules
from airflow_blocked.classify.status import (
    by_response,
    status_of,
)

_SPENT = {
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "credit_balance_exhausted",
    "insufficient_quota",
    "organization_on_hold",
}
_SPENT_SUFFIXES = ("spend_limit_reached", "spend_limit_exceeded", "usage_limit_exceeded")
# Anthropic sends these two as a plain 400 with no code.
_SPENT_MESSAGE = re.compile(r"Your credit balance is too low|You have reached your specified .*usage limits")
_IN_STREAM = {
    **dict.fromkeys(("overloaded_error", "server_overloaded"), meanings.UNAVAILABLE),
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded"), meanings.THROTTLED),
    **dict.fromkeys(("authentication_error", "permission_error"), meanings.DENIED),
    "invalid_request_error": meanings.BAD_REQUEST,
}


def _api_error(error: Any, now: datetime) -> Finding:
    response = dig(error, "response")
    if response is None and error.body is None:
        return None
    body = dig(error.body, "error") or error.body  # openai has already unwrapped it.
    codes = [str(dig(body, *path)) for path in (("details", "error_code"), ("code",), ("type",))]
    spent = any(code in _SPENT or code.endswith(_SPENT_SUFFIXES) for code in codes)
    means = meanings.DENIED if spent or _SPENT_MESSAGE.match(str(dig(body, "message"))) else None
    if (status_of(response) or 0) >= 400:
        return by_response(response, now, means=means)
    # Inside a stream the status was 200, and the work had begun.
    means = means or next((_IN_STREAM[code] for code in codes if code in _IN_STREAM), meanings.TRANSIENT)
    return replace(means, refused=False)


RULES: Rules = {
    "openai.APIError": _api_error,
    "openai.APIResponseValidationError": meanings.PERMANENT,
    "anthropic.APIError": _api_error,
    "anthropic.APIResponseValidationError": meanings.PERMANENT,
    "anthropic.CredentialsError": meanings.DENIED,
}
