"""psycopg, psycopg2, asyncpg and SQLAlchemy."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import dig
from airflow_blocked.classify.meanings import Finding, Rules, wrapped

# By SQLSTATE, or by its first two characters, which are its class.
_SQLSTATES = {
    **dict.fromkeys(("08001", "08004", "57P03"), meanings.NEVER_CONNECTED),
    **dict.fromkeys(("57P01", "57P02"), meanings.LOST_REPLY),  # The server shut down under the statement.
    **dict.fromkeys(("28", "42501"), meanings.DENIED),
    **dict.fromkeys(("0A", "22", "23", "42"), meanings.BAD_REQUEST),
    **dict.fromkeys(("40001", "40P01", "55P03"), meanings.TRANSIENT_REFUSAL),
    "53": meanings.OUT_OF_ROOM,
    "53300": meanings.NO_FREE_CONNECTION,
}
# libpq drops the SQLSTATE of an error that comes while connecting, which leaves only the words.
_CONNECTING = re.compile(
    "connection failed:|connection is bad:|connection to server (at|on) |could not connect to server"
    "|could not translate host name|failed to resolve host"
)
_CONNECT_FAILURES = (
    (
        "too many (clients|connections)|remaining connection slots|max_client_conn",
        meanings.NO_FREE_CONNECTION,
    ),
    (
        "authentication failed|no password supplied|pg_hba.conf|permission denied for database"
        '|not permitted to log in|role ".*" does not exist',
        meanings.DENIED,
    ),
    (
        "Connection refused|Connection timed out|timeout expired|No route to host|Network is unreachable"
        "|Is the server running|the database system is|translate host name|resolve host",
        meanings.NEVER_CONNECTED,
    ),
)


def _postgres_error(error: Any, now: datetime) -> Finding:
    if state := dig(error, "sqlstate") or dig(error, "pgcode"):
        return _SQLSTATES.get(state) or _SQLSTATES.get(state[:2], meanings.TRANSIENT)
    text = str(error)
    if not _CONNECTING.match(text):
        return meanings.TRANSIENT
    matches = (verdict for words, verdict in _CONNECT_FAILURES if re.search(words, text))
    return next(matches, meanings.TRANSIENT_REFUSAL)


RULES: Rules = {
    "psycopg.ConnectionTimeout": meanings.NEVER_CONNECTED,
    "psycopg.Error": _postgres_error,
    "psycopg2.Error": _postgres_error,
    "asyncpg.PostgresError": _postgres_error,
    # These two mean the same with every driver.
    "sqlalchemy.IntegrityError": meanings.BAD_REQUEST,
    "sqlalchemy.DataError": meanings.BAD_REQUEST,
    "sqlalchemy.StatementError": lambda error, now: wrapped(error.orig),
    "sqlalchemy.TimeoutError": meanings.NO_FREE_CONNECTION,
}
