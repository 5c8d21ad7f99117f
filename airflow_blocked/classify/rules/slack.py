"""slack_sdk. Most of Slack's errors have status 200, and a code in the body."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import dig
from airflow_blocked.classify.meanings import Finding, Rules
from airflow_blocked.classify.status import (
    by_status,
    status_of,
)

_DENIALS = (
    "access_denied",
    "account_inactive",
    "ekm_access_denied",
    "invalid_auth",
    "missing_scope",
    "no_permission",
    "not_allowed_token_type",
    "not_authed",
    "not_in_channel",
    "restricted_action",
    "token_expired",
    "token_revoked",
)
_BAD_REQUESTS = (
    "channel_not_found",
    "invalid_arg_name",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "is_archived",
    "method_deprecated",
    "msg_too_long",
    "no_text",
    "too_many_attachments",
    "unknown_method",
)
_CODES = {
    **dict.fromkeys(("ratelimited", "rate_limited"), meanings.THROTTLED),
    **dict.fromkeys(_DENIALS, meanings.DENIED),
    **dict.fromkeys(_BAD_REQUESTS, meanings.BAD_REQUEST),
    "service_unavailable": meanings.UNAVAILABLE,
}


def _api_error(error: Any, now: datetime) -> Finding:
    response = error.response
    means = _CODES.get(str(dig(response, "data", "error")))
    return by_status(status_of(response), now, headers=dig(response, "headers"), means=means)


RULES: Rules = {"slack_sdk.SlackApiError": _api_error}
