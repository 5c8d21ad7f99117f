"""requests, urllib3, httpx, aiohttp and urllib."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import class_names, dig
from airflow_blocked.classify.meanings import Finding, Rules, wrapped
from airflow_blocked.classify.status import (
    by_response,
    by_status,
    is_idempotent_method,
)


def _retries_spent(error: Any, now: datetime, method: str | None = None) -> Finding:
    # urllib3 drops the response, and keeps its status only in this sentence.
    if match := re.fullmatch(r"too many (\d{3}) error responses", str(error.reason)):
        return by_status(int(match[1]), now, idempotent=is_idempotent_method(method))
    return wrapped(error.reason)


def _requests_status(error: Any, now: datetime) -> Finding:
    # Not a truth test: an error response is falsy.
    return None if error.response is None else by_response(error.response, now)


def _requests_other(error: Any, now: datetime) -> Finding:
    inner = wrapped(*error.args)
    return inner if isinstance(inner, BaseException) else None


def _httpx_connect(error: Any, now: datetime) -> Finding:
    # This also covers a failed TLS handshake, which httpcore keeps as its own error's argument.
    inner = wrapped(*(dig(error, "__cause__", "args") or ()))
    return meanings.TRANSIENT_REFUSAL if "ssl.SSLError" in class_names(inner) else meanings.NEVER_CONNECTED


def _urllib_status(error: Any, now: datetime) -> Finding:
    idempotent = is_idempotent_method(dig(error, "fp", "_method"))
    return by_status(error.code, now, headers=error.headers, idempotent=idempotent)


_HTTPX: Rules = {
    "HTTPStatusError": lambda error, now: by_response(error.response, now),
    "ConnectError": _httpx_connect,
    "ConnectTimeout": meanings.NEVER_CONNECTED,
    "PoolTimeout": meanings.NO_FREE_CONNECTION,
    "UnsupportedProtocol": meanings.BAD_REQUEST,
    "InvalidURL": meanings.BAD_REQUEST,
    "RequestError": meanings.TRANSIENT,
}

RULES: Rules = {
    "requests.HTTPError": _requests_status,
    "requests.RetryError": lambda error, now: _retries_spent(
        error.args[0], now, dig(error, "request", "method")
    ),
    "requests.ConnectTimeout": meanings.NEVER_CONNECTED,
    "requests.MissingSchema": meanings.BAD_REQUEST,
    "requests.InvalidSchema": meanings.BAD_REQUEST,
    "requests.InvalidURL": meanings.BAD_REQUEST,
    # ConnectionError stands for a refusal, a reset and a bad certificate alike: the error inside tells.
    "requests.RequestException": _requests_other,
    "urllib3.MaxRetryError": _retries_spent,
    # Also the base class of a refused connection and of a failed name lookup.
    "urllib3.ConnectTimeoutError": meanings.NEVER_CONNECTED,
    "urllib3.ProxyError": lambda error, now: wrapped(error.original_error),
    "urllib3.SSLError": lambda error, now: wrapped(*error.args),
    "urllib3.LocationValueError": meanings.BAD_REQUEST,
    "urllib3.HTTPError": meanings.TRANSIENT,
    **{f"{package}.{name}": rule for package in ("httpx", "httpx2") for name, rule in _HTTPX.items()},
    "aiohttp.ClientResponseError": by_response,
    "aiohttp.ClientSSLError": meanings.TRANSIENT_REFUSAL,
    "aiohttp.ClientConnectorError": meanings.NEVER_CONNECTED,
    "aiohttp.ConnectionTimeoutError": meanings.NEVER_CONNECTED,
    "aiohttp.InvalidUrlRedirectClientError": meanings.TRANSIENT,
    "aiohttp.NonHttpUrlRedirectClientError": meanings.TRANSIENT,
    "aiohttp.InvalidURL": meanings.BAD_REQUEST,
    "aiohttp.NonHttpUrlClientError": meanings.BAD_REQUEST,
    "aiohttp.ClientError": meanings.TRANSIENT,
    "urllib.HTTPError": _urllib_status,
    "urllib.URLError": lambda error, now: wrapped(error.reason),
}
