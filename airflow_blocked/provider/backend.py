"""The server's end of the command channel: a state store that treats some keys as commands."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from airflow._shared.state import TaskScope
from airflow.state.metastore import MetastoreBackend
from fastapi import HTTPException, status
from sqlalchemy.orm import Session

from airflow_blocked.core.address import Address
from airflow_blocked.core.protocol import KEY_PREFIX, MAX_COMMAND_BYTES, Refusal, Request
from airflow_blocked.ledger import commands
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider import database

_TURNS = [threading.Lock() for _ in range(64)]


@contextmanager
def _turn(session: Session, scope: TaskScope) -> Iterator[None]:
    """A run's commands take turns on its row. Waiting here instead holds none of the server's connections."""
    turn = _TURNS[hash((scope.dag_id, scope.run_id)) % len(_TURNS)]
    if not turn.acquire(blocking=False):
        session.commit()
        turn.acquire()
    try:
        yield
    finally:
        turn.release()


@contextmanager
def _ledger(session: Session) -> Iterator[Transaction]:
    flushed, session.autoflush = session.autoflush, True
    try:
        yield database.within(session)
        # Airflow would commit by way of its event loop, which stands still while it waits for a connection.
        # Were all of them waiting for our locks, the whole server would freeze.
        session.commit()
    except (Refusal, msgspec.ValidationError) as refusal:
        session.rollback()
        raise HTTPException(status.HTTP_409_CONFLICT, {"blocked_refusal": str(refusal)}) from refusal
    finally:
        session.autoflush = flushed


class LedgerCommands:
    """Put this before your own class if you set ``[state_store] backend``. Runs in the API server."""

    def set(self, scope: Any, key: str, value: str, **options: Any) -> None:
        if not (key.startswith(KEY_PREFIX) and isinstance(scope, TaskScope)):
            super().set(scope, key, value, **options)  # type: ignore[misc]
            return
        with _turn(options["session"], scope), _ledger(options["session"]) as tx:
            if len(value) > MAX_COMMAND_BYTES:
                raise Refusal(f"The command is over the limit of {MAX_COMMAND_BYTES:,} bytes.")
            commands.apply(tx, Address.of(scope), msgspec.json.decode(value, type=Request))

    def get(self, scope: Any, key: str, **options: Any) -> str | None:
        if not (key.startswith(KEY_PREFIX) and isinstance(scope, TaskScope)):
            return super().get(scope, key, **options)  # type: ignore[misc,no-any-return]
        with _ledger(options["session"]) as tx:
            return commands.read(tx, Address.of(scope), key.removeprefix(KEY_PREFIX))


class LedgerBackend(LedgerCommands, MetastoreBackend):
    """Airflow's default state store, with the ledger's commands."""
