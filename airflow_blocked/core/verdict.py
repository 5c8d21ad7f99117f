"""What an error means."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

from msgspec import Struct

from airflow_blocked.core.states import Reason

MAX_RETRY_HINT = timedelta(hours=24)


class Credential(Struct, frozen=True, order=True):
    """An Airflow Connection or Variable, by name."""

    kind: Literal["connection", "variable"]
    name: str

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} {self.name!r}"


class Verdict(Struct, frozen=True, omit_defaults=True):
    """The meaning of one error. With no ``reason`` it is transient, and worth a retry."""

    reason: Reason | None = None
    #: The wait that the server named: above zero, and at most ``MAX_RETRY_HINT``.
    retry_after: timedelta | None = None
    #: The request certainly changed nothing: a 429, a 401, a 400, a refused connection.
    refused: bool = False
    #: A 502 or 504 to a request that is not known to be idempotent: a write may have gone through.
    may_hide_write: bool = False
    #: The Connection or Variable that does not exist.
    missing: Credential | None = None
    #: A trigger made the request and the task only read its event, so that event can never succeed.
    from_trigger_event: bool = False
