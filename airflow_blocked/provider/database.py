"""Transactions on the ledger, in Airflow's database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from airflow.utils.session import create_session
from sqlalchemy import String, column, inspect, select, table
from sqlalchemy.orm import Session

from airflow_blocked.core.protocol import Refusal
from airflow_blocked.core.settings import Settings
from airflow_blocked.ledger import migrations
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider import settings
from airflow_blocked.provider.metadata import Metadata

_migrated = False


def _check_migrated(session: Session) -> None:
    global _migrated
    if _migrated:
        return
    versions = select(column("version_num", String)).select_from(table(migrations.VERSION_TABLE))
    exists = inspect(session.connection()).has_table(migrations.VERSION_TABLE)
    _migrated = exists and session.scalar(versions) == migrations.HEAD
    if not _migrated:
        raise Refusal("The tables of airflow-blocked are missing or out of date. Run `airflow db migrate`.")


@cache
def _settings() -> Settings:
    try:
        return settings.read()
    except Exception as error:
        raise Refusal(f"Airflow's configuration is wrong: {error}") from error


def within(session: Session, *, waits_for_locks: bool = True) -> Transaction:
    _check_migrated(session)
    return Transaction(session, Metadata(session), _settings(), waits_for_locks=waits_for_locks)


@contextmanager
def begin() -> Iterator[Transaction]:
    with create_session(scoped=False) as session:
        # Airflow's sessions do not flush before a query, and the ledger reads what it has just written.
        session.autoflush = True
        yield within(session)
