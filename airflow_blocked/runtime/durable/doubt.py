"""What an error from an effect, or from its undo, says of the outside change."""

from __future__ import annotations

import re

from airflow_blocked.core.errors import Blocked
from airflow_blocked.core.states import Reason
from airflow_blocked.runtime import failures
from airflow_blocked.runtime.node import Node

_LOST_REPLY = re.compile("Timeout|ConnectionError|Disconnected|TransportError|Unavailable")
#: An author who gives one of these says that the request was turned down.
_REFUSALS = (
    Reason.EXTERNAL_RATE_LIMIT,
    Reason.CREDENTIAL_OR_PERMISSION_MISSING,
    Reason.RESOURCE_CAPACITY,
)


def _behind(error: BaseException) -> BaseException | None:
    return error.__cause__ or error.__context__


def is_refusal(error: BaseException, node: Node) -> bool:
    """Whether nothing was changed. The author's word counts only for an error that no rule knows."""
    real = _behind(error) if isinstance(error, Blocked) else error
    if real and (verdict := failures.verdict_on(real)):
        return verdict.refused
    return failures.authors_reason(error, node) in _REFUSALS and not _may_be_lost(real)


def got_no_answer(error: BaseException, node: Node) -> bool:
    """Whether a request may have gone through, though its reply was lost."""
    return not is_refusal(error, node) and _may_be_lost(error)


def _may_be_lost(error: BaseException | None) -> bool:
    if error is None:
        return False
    if (verdict := failures.verdict_on(error)) and (verdict.refused or verdict.may_hide_write):
        return verdict.may_hide_write
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return bool(_LOST_REPLY.search(names)) or _may_be_lost(_behind(error))
