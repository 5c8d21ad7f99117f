"""Which Connections and Variables a task has read, and whether they have changed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow.sdk import Connection, Variable
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.execution_time.cache import SecretCache

from airflow_blocked.core.verdict import Credential

_CONNECTION_FIELDS = ("conn_type", "host", "schema", "login", "password", "port", "extra")


@contextmanager
def noting_reads(seen: dict[Credential, None]) -> Iterator[None]:
    """Every lookup, sync or async and from any backend, asks Airflow's cache first."""

    def note(kind: Any, lookup: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        seen[Credential(kind, name)] = None
        return lookup(name, *args, **kwargs)

    lookups = {"get_connection_uri": "connection", "get_variable": "variable"}
    originals = {method: vars(SecretCache)[method] for method in lookups}
    for method, kind in lookups.items():
        setattr(SecretCache, method, staticmethod(partial(note, kind, getattr(SecretCache, method))))
    try:
        yield
    finally:
        for method, original in originals.items():
            setattr(SecretCache, method, original)


def value_of(credential: Credential) -> object:
    """``None`` if it does not exist."""
    if credential.kind == "variable":
        return Variable.get(credential.name, default=None)
    try:
        connection = Connection.get(credential.name)
    except AirflowNotFoundException:
        return None
    return [getattr(connection, field) for field in _CONNECTION_FIELDS]


def hash_values(credentials: Iterable[Credential]) -> str:
    """Slow and short, so that it shows a change and gives no password away."""
    ordered = sorted(credentials)
    values = repr([value_of(credential) for credential in ordered]).encode()
    return hashlib.pbkdf2_hmac("sha256", values, repr(ordered).encode(), 50_000, dklen=4).hex()
