import os

import pytest
import sqlalchemy
from airflow import settings
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.orm import Session

from airflow_blocked.ledger import migrations
from airflow_blocked.ledger.tables import Row
from airflow_blocked.provider.db_manager import BlockedDBManager
from harness import postgres
from harness.daemon import MySql


@pytest.fixture(params=["mysql"] if os.environ.get("TEST_PLATFORM") == "mysql" else ["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'empty.db'}"
        return
    if request.param == "postgres" and not postgres.programs():
        pytest.skip("PostgreSQL is not installed.")
    server = MySql() if request.param == "mysql" else postgres.Postgres()
    server.start()
    yield server.url
    server.stop()


@pytest.fixture
def engine(url, monkeypatch):
    engine = sqlalchemy.create_engine(url)
    monkeypatch.setattr(settings, "get_engine", lambda: engine)
    yield engine
    engine.dispose()


def differences(engine):
    options = {"version_table": migrations.VERSION_TABLE, "compare_type": True}
    with engine.connect() as connection:
        return compare_metadata(MigrationContext.configure(connection, opts=options), Row.metadata)


def test_the_migrations_make_exactly_the_ledgers_tables_and_remove_them(engine):
    for _ in range(2):
        with Session(engine) as session:
            BlockedDBManager(session).upgradedb(use_migration_files=True)
        assert differences(engine) == []
        BlockedDBManager(None).downgrade("base")
        assert sqlalchemy.inspect(engine).get_table_names() == [migrations.VERSION_TABLE]


def test_the_version_that_commands_expect_is_the_newest():
    assert BlockedDBManager(None).get_script_object().get_heads() == [migrations.HEAD]


def test_every_table_is_named_as_ours():
    assert {name.partition("_")[0] for name in Row.metadata.tables} == {"blocked"}
