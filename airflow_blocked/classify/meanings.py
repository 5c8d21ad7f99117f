"""The verdicts that several libraries share, and the shape of a rule."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeAlias

from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict

#: A verdict, the wrapped error to judge instead, or None for "not recognised".
Finding: TypeAlias = Verdict | BaseException | None
#: By ``package.Class``: a fixed verdict, or a function of the error and the time.
Rules: TypeAlias = dict[str, Verdict | Callable[[Any, datetime], Finding]]

TRANSIENT = Verdict()
TRANSIENT_REFUSAL = Verdict(refused=True)
THROTTLED = Verdict(Reason.EXTERNAL_RATE_LIMIT, refused=True)
NEVER_CONNECTED = Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE, refused=True)
UNAVAILABLE = Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE)
LOST_REPLY = Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE, may_hide_write=True)
DENIED = Verdict(Reason.CREDENTIAL_OR_PERMISSION_MISSING, refused=True)
NO_FREE_CONNECTION = Verdict(Reason.RESOURCE_CAPACITY, refused=True)
OUT_OF_ROOM = Verdict(Reason.RESOURCE_CAPACITY)
BAD_REQUEST = Verdict(Reason.NON_RETRYABLE_ERROR, refused=True)
PERMANENT = Verdict(Reason.NON_RETRYABLE_ERROR)


def wrapped(*candidates: object) -> Finding:
    """The first candidate that is an error. A wrapper with none is transient."""
    return next((inner for inner in candidates if isinstance(inner, BaseException)), TRANSIENT)
