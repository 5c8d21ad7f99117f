"""The worker's end of the command channel. It rides on the task state store, which authenticates it."""

from __future__ import annotations

import re
from typing import Any
from uuid import UUID, uuid4

import msgspec
from airflow.sdk.exceptions import AirflowFailException, AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import DeleteTaskStateStore, GetTaskStateStore, SetTaskStateStore

from airflow_blocked.core.protocol import (
    JOURNAL_KEY,
    KEY_PREFIX,
    Batch,
    Command,
    Declaration,
    JournalPage,
    Reply,
    Request,
)

_NO_ANSWER = re.compile("Connect|Timeout|ReadError|WriteError|RemoteProtocol")
_WRONG_BACKEND = (
    "The API server's state store does not know the commands of airflow-blocked, so this task cannot be "
    "guarded and has not run. Install airflow-blocked on the API server and restart it. If [state_store] "
    "backend names a class of your own, put airflow_blocked.provider.backend.LedgerCommands first "
    "among its bases."
)


class LedgerRefused(AirflowFailException):
    """No retry can help: the set-up is wrong, or the task is no longer this process's to run."""


class LedgerUnreachable(BaseException):
    """Not an ``Exception``, so that no task's code can swallow it and go on unguarded."""


def is_server_down(error: BaseException) -> bool:
    """Whether a request of the task's own, such as for an XCom, found Airflow's server or database away."""
    if not isinstance(error, AirflowRuntimeError) or error.error.error is not ErrorType.API_SERVER_ERROR:
        return False
    detail = error.error.detail or {}
    return (detail.get("status_code") or 0) >= 500 or bool(
        _NO_ANSWER.search(detail.get("exception_type", ""))
    )


def _refusal_in(error: Exception) -> str | None:
    # The supervisor relays the server's answer. Under `dags test` the HTTP error itself arrives.
    detail = getattr(getattr(error, "error", error), "detail", None)
    while isinstance(detail, dict) and "blocked_refusal" not in detail:
        detail = detail.get("detail")
    return detail["blocked_refusal"] if isinstance(detail, dict) else None


class Channel:
    """The commands of one launch, in order. Its caller keeps threads apart."""

    def __init__(self, ti_id: UUID) -> None:
        self._ti_id = ti_id
        self._comms = task_runner.SUPERVISOR_COMMS
        self._launch = uuid4().hex
        self._sequence = 0

    def tell(self, command: Command, *, batches: tuple[Batch, ...]) -> None:
        self._set(command, None, batches, wants_reply=False)

    def ask(self, command: Command, declaration: Declaration | None, batches: tuple[Batch, ...]) -> Reply:
        key = self._set(command, declaration, batches, wants_reply=True)
        value = self._get(key)
        if value.get("type") != "Reply":
            self._send(DeleteTaskStateStore(ti_id=self._ti_id, key=key))
            raise LedgerRefused(_WRONG_BACKEND)
        return msgspec.convert(value, Reply)

    def read_journal(self, after: int) -> JournalPage:
        return msgspec.convert(self._get(f"{KEY_PREFIX}{JOURNAL_KEY}{self._launch}/{after}"), JournalPage)

    def _set(
        self,
        command: Command,
        declaration: Declaration | None,
        batches: tuple[Batch, ...],
        *,
        wants_reply: bool,
    ) -> str:
        self._sequence += 1
        key = f"{KEY_PREFIX}{self._launch}/{self._sequence}"
        request = Request(self._launch, self._sequence, command, declaration, batches, wants_reply)
        value = msgspec.json.decode(msgspec.json.encode(request))
        # Not the accessor, which may swap the value for a reference to a worker's own store.
        self._send(SetTaskStateStore(ti_id=self._ti_id, key=key, value=value, expires_at=None))
        return key

    def _get(self, key: str) -> Any:
        value = getattr(self._send(GetTaskStateStore(ti_id=self._ti_id, key=key)), "value", None)
        if value is None:
            raise LedgerUnreachable("The ledger of airflow-blocked gave no reply.")
        return value

    def _send(self, message: Any) -> Any:
        try:
            return self._comms.send(message)
        except Exception as error:
            if refusal := _refusal_in(error):
                raise LedgerRefused(refusal) from None
            raise LedgerUnreachable(f"The ledger of airflow-blocked cannot be reached: {error}") from error
