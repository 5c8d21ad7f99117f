"""azure-core."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import dig
from airflow_blocked.classify.meanings import Finding, Rules
from airflow_blocked.classify.status import (
    by_response,
)


def _azure_error(error: Any, now: datetime) -> Finding:
    if dig(error, "status_code") is not None:
        return by_response(error.response, now)
    # The transport's error is raised outside its handler, so it is on no chain.
    inner: BaseException | None = error.inner_exception
    return inner


def _authentication_error(error: Any, now: datetime) -> Finding:
    # A credential that cannot get a token has no response to show.
    return _azure_error(error, now) or meanings.DENIED


RULES: Rules = {
    "azure.ClientAuthenticationError": _authentication_error,
    "azure.AzureError": _azure_error,
}
