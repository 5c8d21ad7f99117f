"""PostgreSQL's drivers, alone and under SQLAlchemy."""

from functools import partial

import asyncpg
import psycopg
import psycopg2
import pytest
import sqlalchemy

from airflow_blocked.classify.meanings import (
    BAD_REQUEST,
    DENIED,
    LOST_REPLY,
    NEVER_CONNECTED,
    NO_FREE_CONNECTION,
    OUT_OF_ROOM,
    TRANSIENT,
    TRANSIENT_REFUSAL,
)
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict


def dsn(port):
    return f"postgresql://user:fake@127.0.0.1:{port}/db?sslmode=disable&gssencmode=disable&connect_timeout=2"


def with_driver(driver, port):
    connection = driver.connect(dsn(port))
    try:
        connection.cursor().execute("select 1")
    finally:
        connection.close()


def with_sqlalchemy(driver, port):
    url = dsn(port).replace("://", f"+{driver.__name__}://")
    sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()


async def with_asyncpg(port):
    await asyncpg.connect(host="127.0.0.1", port=port, user="user", password="fake", ssl=False)


@pytest.fixture(params=[psycopg, psycopg2], ids=lambda driver: driver.__name__)
def driver(request):
    return request.param


@pytest.fixture(params=[with_driver, with_sqlalchemy])
def call(request, driver):
    return partial(request.param, driver)


LOGIN_FAILURES = [
    ("53300", "sorry, too many clients already", Verdict(Reason.RESOURCE_CAPACITY, refused=True)),
    ("53300", "remaining connection slots are reserved for superusers", NO_FREE_CONNECTION),
    ("28P01", 'password authentication failed for user "user"', DENIED),
    ("28000", 'no pg_hba.conf entry for host "127.0.0.1"', DENIED),
    ("57P03", "the database system is starting up", NEVER_CONNECTED),
]


@pytest.mark.parametrize(("sqlstate", "message", "expected"), LOGIN_FAILURES)
def test_login(judge, postgres, call, sqlstate, message, expected):
    assert judge(call, postgres(sqlstate, message, at_login=True)) == expected


@pytest.mark.parametrize(("sqlstate", "message", "expected"), LOGIN_FAILURES)
def test_asyncpg_login(judge, postgres, sqlstate, message, expected):
    assert judge(with_asyncpg, postgres(sqlstate, message, at_login=True)) == expected


@pytest.mark.parametrize(
    ("sqlstate", "expected"),
    [
        ("53100", OUT_OF_ROOM),
        ("42501", DENIED),
        ("42703", BAD_REQUEST),
        ("23505", BAD_REQUEST),
        ("40P01", TRANSIENT_REFUSAL),
        ("57014", TRANSIENT),
        ("57P01", LOST_REPLY),
        (None, TRANSIENT),
    ],
)
def test_statement_goes_by_sqlstate_not_words(judge, postgres, call, sqlstate, expected):
    assert judge(call, postgres(sqlstate, "connection failed: Connection refused")) == expected


def test_connection_refused(judge, call, closed_port):
    assert judge(call, closed_port) == NEVER_CONNECTED


def test_connect_timeout(judge, driver, stalled_port):
    assert judge(with_driver, driver, stalled_port) == NEVER_CONNECTED


def test_exhausted_pool(judge):
    engine = sqlalchemy.create_engine(
        "sqlite://", poolclass=sqlalchemy.QueuePool, pool_size=1, max_overflow=0, pool_timeout=0
    )
    with engine.connect():
        assert judge(engine.connect) == NO_FREE_CONNECTION


def test_other_drivers(judge):
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        connection.exec_driver_sql("create table orders (id int not null)")
        assert judge(connection.exec_driver_sql, "insert into orders values (null)") == BAD_REQUEST
        assert judge(connection.exec_driver_sql, "select * from absent") == TRANSIENT
