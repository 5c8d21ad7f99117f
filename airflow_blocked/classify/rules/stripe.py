"""Stripe. Its connection errors are judged by the client error that caused them."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.meanings import Finding, Rules
from airflow_blocked.classify.status import (
    by_status,
)
from airflow_blocked.core.verdict import Verdict


def _judge(error: Any, now: datetime, means: Verdict | None = None) -> Finding:
    if error.http_status is None:
        return means
    # For a reply that is not JSON, such as a gateway's, the client puts the headers in ``json_body``.
    headers = error.headers or error.json_body
    # Never idempotent: the key that the client adds by itself is new each time the task runs.
    return by_status(error.http_status, now, headers=headers, means=means)


RULES: Rules = {
    # It can be a 400.
    "stripe.RateLimitError": lambda error, now: _judge(error, now, meanings.THROTTLED),
    # A 402, but about the customer's card and not our account.
    "stripe.CardError": meanings.BAD_REQUEST,
    # Not a refusal of the change: an earlier request with this key may have made it.
    "stripe.IdempotencyError": lambda error, now: (
        meanings.TRANSIENT if error.http_status == 409 else meanings.PERMANENT
    ),
    "stripe.AuthenticationError": meanings.DENIED,
    "stripe.StripeError": _judge,
}
