"""Airflow's missing Connections and Variables, and its deferrable ``HttpOperator``."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import dig, traceback_entries
from airflow_blocked.classify.meanings import Finding, Rules
from airflow_blocked.classify.status import (
    by_status,
    is_idempotent_method,
)
from airflow_blocked.core.verdict import Credential

# These errors have no field for what we need, so it is read from their fixed sentences.
_NO_CONNECTION = re.compile(r"The conn_id `(.*)` isn't defined")
_NO_VARIABLE = re.compile(r"Variable (.*) not found")
_TRIGGER_FAILED = re.compile(
    r"Unexpected error in the operation: "
    r"(?:(?P<status>\d{3}):|Cannot connect to host .* \[Connect call failed"
    r"|The conn_id `(?P<conn_id>.*)` isn't defined$)"
)


def _not_found(error: Any, now: datetime) -> Finding:
    match = _NO_CONNECTION.fullmatch(str(error))
    return replace(meanings.DENIED, missing=Credential("connection", match[1])) if match else None


def _runtime_error(error: Any, now: datetime) -> Finding:
    code, detail = dig(error, "error", "error", "name"), dig(error, "error", "detail")
    if code == "CONNECTION_NOT_FOUND":
        name = dig(detail, "conn_id")
        return replace(meanings.DENIED, missing=Credential("connection", name) if name else None)
    if code == "VARIABLE_NOT_FOUND":
        match = _NO_VARIABLE.fullmatch(str(dig(detail, "message")))
        name = match[1] if match else dig(detail, "key")
        return replace(meanings.DENIED, missing=Credential("variable", name) if name else None)
    return None


def _trigger_event(error: Any, now: datetime) -> Finding:
    match = _TRIGGER_FAILED.match(str(error))
    if not match:
        return None
    verdict = meanings.NEVER_CONNECTED
    if match["status"]:
        hint = dig(error, "retry_after")
        verdict = by_status(
            int(match["status"]),
            now,
            headers={} if hint is None else {"Retry-After": hint},
            idempotent=is_idempotent_method(_operator_method(error)),
        )
    elif match["conn_id"]:
        verdict = replace(meanings.DENIED, missing=Credential("connection", match["conn_id"]))
    return replace(verdict, from_trigger_event=True)


def _operator_method(error: BaseException) -> object:
    """The event does not name the HTTP method, but the operator that raised the error does."""
    entries = traceback_entries(error)
    return dig(entries[-1].tb_frame.f_locals, "self", "method") if entries else None


# HttpHook needs no rule: it restates the client's error, which stays on ``__context__``.
RULES: Rules = {
    "airflow.AirflowNotFoundException": _not_found,
    "airflow.AirflowRuntimeError": _runtime_error,
    "airflow.AirflowSecretsBackendAccessDenied": meanings.DENIED,
    "airflow.AirflowException": _trigger_event,
}
