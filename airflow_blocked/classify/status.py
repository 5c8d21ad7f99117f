"""What an HTTP status means, whichever client received it."""

from __future__ import annotations

from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from airflow_blocked.classify import meanings
from airflow_blocked.classify.hints import retry_hint, window_is_spent
from airflow_blocked.classify.introspection import dig
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

_MEANINGS = {
    **dict.fromkeys(range(400, 500), meanings.TRANSIENT_REFUSAL),
    **dict.fromkeys((400, 405, 406, 410, 411, 413, 414, 415, 422, 431), meanings.BAD_REQUEST),
    **dict.fromkeys((401, 402, 403, 407), meanings.DENIED),
    # A timeout or hang-up can come after the work began, and a conflict can be with our own earlier write.
    **dict.fromkeys((408, 409, 499), meanings.TRANSIENT),
    429: meanings.THROTTLED,
    501: meanings.PERMANENT,
    507: meanings.OUT_OF_ROOM,
    # 520 to 524 are Cloudflare's finer 502, 503 and 504.
    **dict.fromkeys((503, 521, 522, 523, 529), meanings.UNAVAILABLE),
    **dict.fromkeys((502, 504, 520, 524), meanings.LOST_REPLY),
}
_IDEMPOTENT_METHODS = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"}
_HOSTS_THAT_HONOUR_KEYS = {"api.stripe.com"}


def by_status(
    status: int | None,
    now: datetime,
    *,
    headers: Any = None,
    idempotent: bool = False,
    means: Verdict | None = None,
) -> Verdict:
    """Judge a reply. ``means`` is what the service's own error code says, which beats the status."""
    headers = _lowercase(headers)
    if means is None and status == 403 and ("retry-after" in headers or window_is_spent(headers)):
        means = meanings.THROTTLED
    verdict = means or _MEANINGS.get(status or 0, meanings.TRANSIENT)
    hint = retry_hint(headers, now, rate_limited=verdict.reason is Reason.EXTERNAL_RATE_LIMIT)
    return replace(
        verdict,
        retry_after=hint if clears_by_itself(verdict) else None,
        refused=verdict.refused and (status or 0) < 500,
        may_hide_write=verdict.may_hide_write and not idempotent,
    )


def by_response(response: Any, now: datetime, *, means: Verdict | None = None) -> Verdict:
    """Judge a response of requests, httpx, aiohttp or azure-core."""
    redirects = dig(response, "history") or ()
    first = redirects[0] if redirects else response
    headers = _lowercase(dig(response, "headers"))
    idempotent = _is_idempotent(dig(first, "request") or dig(first, "request_info"), headers)
    verdict = by_status(status_of(response), now, headers=headers, idempotent=idempotent, means=means)
    # A write that was answered with "see other" is done, whatever the other page says.
    if any(status_of(hop) in (301, 302, 303) for hop in redirects) and not _is_read(first):
        return replace(verdict, refused=False)
    return verdict


def status_of(response: object) -> int | None:
    statuses = (dig(response, "status_code"), dig(response, "status"))
    return next((status for status in statuses if isinstance(status, int)), None)


def clears_by_itself(verdict: Verdict) -> bool:
    return verdict.reason is not None and not verdict.reason.needs_person


def is_idempotent_method(method: object) -> bool:
    return str(method).upper() in _IDEMPOTENT_METHODS


def _is_read(response: object) -> bool:
    return (dig(response, "request", "method") or dig(response, "method")) in ("GET", "HEAD")


def _is_idempotent(request: object, reply_headers: dict[str, str]) -> bool:
    if is_idempotent_method(dig(request, "method")):
        return True
    # Most servers ignore the key, so sending one proves nothing.
    key = _lowercase(dig(request, "headers")).get("idempotency-key")
    return bool(key) and (
        reply_headers.get("idempotency-key") == key
        or urlsplit(str(dig(request, "url"))).hostname in _HOSTS_THAT_HONOUR_KEYS
    )


def _lowercase(headers: Any) -> dict[str, str]:
    pairs = headers.items() if hasattr(headers, "items") else ()
    return {str(name).lower(): str(value).strip() for name, value in pairs}
