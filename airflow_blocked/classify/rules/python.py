"""The standard library's errors, pydantic's and tenacity's."""

from __future__ import annotations

import errno
from datetime import datetime

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import traceback_entries
from airflow_blocked.classify.meanings import Finding, Rules, wrapped


def _os_error(error: OSError, now: datetime) -> Finding:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return meanings.OUT_OF_ROOM
    lost = isinstance(error, TimeoutError | ConnectionError)
    if (lost or error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH)) and _while_connecting(error):
        return meanings.NEVER_CONNECTED
    return meanings.TRANSIENT if lost else None


def _while_connecting(error: OSError) -> bool:
    """A socket raises the same error for a connect timeout as for a read timeout."""
    return any(
        (entry.tb_frame.f_globals.get("__name__"), entry.tb_frame.f_code.co_name)
        == ("socket", "create_connection")
        for entry in traceback_entries(error)
    )


RULES: Rules = {
    "builtins.OSError": _os_error,
    "builtins.ConnectionRefusedError": meanings.NEVER_CONNECTED,
    # Under Docker and Kubernetes, a service that is down often has no name either.
    "socket.gaierror": meanings.NEVER_CONNECTED,
    "ssl.SSLCertVerificationError": meanings.TRANSIENT_REFUSAL,
    "ssl.SSLError": meanings.TRANSIENT,
    "asyncio.TimeoutError": meanings.TRANSIENT,
    # Never a refusal: it may be about the reply to a write that went through.
    "pydantic_core.ValidationError": meanings.PERMANENT,
    "pydantic.ValidationError": meanings.PERMANENT,
    "tenacity.RetryError": lambda error, now: wrapped(error.last_attempt.exception(timeout=0)),
}
