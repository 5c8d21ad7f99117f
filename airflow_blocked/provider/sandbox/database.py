"""Airflow's tables and the ledger's, in memory."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal
from unittest.mock import patch

from airflow import settings as airflow_settings
from airflow.models import import_all_models
from airflow.models.base import Base
from airflow.utils.session import create_session
from sqlalchemy import Engine, StaticPool, create_engine
from sqlalchemy.orm import scoped_session, sessionmaker

from airflow_blocked.core.settings import Settings
from airflow_blocked.ledger.tables import Row
from airflow_blocked.ledger.transaction import Transaction, wall_clock
from airflow_blocked.provider.metadata import Metadata


class _AlwaysUp(Metadata):
    def is_running(self, part: Literal["scheduler", "triggerer"]) -> bool:
        return True


@cache
def _databases() -> tuple[Engine, sqlite3.Connection, sqlite3.Connection]:
    """One engine for the process, as it keeps the compiled queries; its database; and an empty copy."""
    live, empty = (sqlite3.connect(":memory:", check_same_thread=False) for _ in range(2))
    live.execute("pragma foreign_keys = on")
    # Sessions share the connection, so one that ends must not roll back another's work.
    engine = create_engine("sqlite://", creator=lambda: live, poolclass=StaticPool, pool_reset_on_return=None)
    import_all_models()
    Base.metadata.create_all(engine)
    Row.metadata.create_all(engine)
    live.backup(empty)
    return engine, live, empty


@contextmanager
def in_memory() -> Iterator[None]:
    """Every session that Airflow opens meanwhile is on an empty database, and never on the configured one."""
    engine, live, empty = _databases()
    live.rollback()
    empty.backup(live)
    sessions = sessionmaker(engine, autoflush=False, expire_on_commit=False)
    with patch.multiple(
        airflow_settings, engine=engine, Session=scoped_session(sessions), NonScopedSession=sessions
    ):
        yield


@contextmanager
def begin(settings: Settings, roll: Callable[[], float]) -> Iterator[Transaction]:
    with create_session(scoped=False) as session:
        session.autoflush = True
        yield Transaction(session, _AlwaysUp(session), settings, wall_clock, roll)
