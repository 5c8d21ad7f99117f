"""How a client was set up tells effects apart. What it picks up as it is used does not."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import botocore.config
import botocore.session
import httpx
import pytest
import requests
import sqlalchemy
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, BaseOperator, task
from botocore.stub import Stubber
from sqlalchemy.orm import Session

from airflow_blocked import blockable, effect, sleep, step, wait_until
from airflow_blocked.testing import Outage
from tests.dag_helpers.replays import elapsed, one_task, pay, upload, world


def assert_one_is_made_and_the_other_asks_a_person(run):
    assert list(run.results.values()) == world.got("send")
    assert list(run.reasons.values()) == ["policy_guardrail"]


@blockable
class Report(BaseOperator):
    def __init__(self, to, **settings):
        super().__init__(**settings)
        self.to = to

    @effect(key="{day}")
    def send(self, day):
        world.call("send", self.to)
        return self.to

    def execute(self, context):
        return self.send("monday")


def test_the_effects_of_two_operators_that_are_set_up_differently_conflict(simulate):
    with DAG("reports") as dag:
        Report(task_id="first", to="ann") >> Report(task_id="second", to="bob")
    assert_one_is_made_and_the_other_asks_a_person(simulate(dag))


def test_the_effects_of_a_mapped_operator_conflict(simulate):
    with DAG("reports") as dag:
        Report.partial(task_id="report").expand(to=["ann", "bob"])
    assert_one_is_made_and_the_other_asks_a_person(simulate(dag))


def test_two_operators_that_are_set_up_alike_share_a_receipt(simulate):
    with DAG("reports") as dag:
        Report(task_id="first", to="ann") >> Report(task_id="second", to="ann")
    assert (simulate(dag).state, world.got("send")) == ("success", ["ann"])


def for_each_region(body):
    with DAG("regions") as dag:
        task.blockable(body, task_id="work").expand(region=["eu", "us"])
    return dag


def http_client(**settings):
    return httpx.Client(base_url="http://vendor.invalid", transport=httpx.MockTransport(print), **settings)


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda region: PostgresHook("orders", database=region), lambda hook: hook.database),
        (lambda region: http_client(headers={"X-Region": region}), lambda client: client.headers["X-Region"]),
    ],
    ids=["hook", "headers"],
)
def test_the_effects_of_two_tasks_whose_clients_differ_conflict(simulate, make, read):
    @effect(key="{day}")
    def send(client, day):
        world.call("send", read(client))
        return read(client)

    run = simulate(for_each_region(lambda region: send(make(region), "monday")))
    assert_one_is_made_and_the_other_asks_a_person(run)


def test_the_effects_of_two_tasks_on_two_sqlite_files_conflict(simulate, tmp_path):
    @effect(key="{day}")
    def send(connection, day):
        region = Path(connection.execute("pragma database_list").fetchone()[2]).stem
        world.call("send", region)
        return region

    def body(region):
        with closing(sqlite3.connect(tmp_path / f"{region}.db")) as connection:
            return send(connection, "monday")

    assert_one_is_made_and_the_other_asks_a_person(simulate(for_each_region(body)))


def assert_each_order_ships_once(simulate, body):
    run = simulate(one_task(lambda: [body(), upload()]), Outage(upload, times=2))
    assert (run.state, run.reasons, world.got("ship")) == ("success", {}, [0, 1, 2])


class LazyApi:
    def __init__(self):
        self._session = None

    @property
    def session(self):
        if self._session is None:
            self._session = requests.Session()
        return self._session

    @effect(key="{order}")
    def ship(self, order):
        assert self.session
        world.call("ship", order)


def test_a_session_that_the_first_effect_opens_is_no_conflict(simulate):
    def body():
        api = LazyApi()
        for order in range(3):
            api.ship(order)

    assert_each_order_ships_once(simulate, body)


class OAuthApi:
    def __init__(self):
        self.token, self.expires_at = None, 0

    def log_in(self):
        if time.time() > self.expires_at:
            self.token, self.expires_at = f"token-{world.call('login')}", time.time() + 3600

    @step
    def price(self, order):
        self.log_in()

    @effect(key="{order}")
    def ship(self, order):
        self.log_in()
        world.call("ship", order)


def test_a_token_and_its_expiry_that_a_step_renews_are_no_conflict(simulate):
    def body():
        api = OAuthApi()
        for order in range(3):
            api.price(order)
            api.ship(order)

    assert_each_order_ships_once(simulate, body)


def test_a_cookie_that_is_new_in_each_launch_is_no_conflict(simulate):
    @effect(key="{order}")
    def ship(session, order):
        world.call("ship", order)
        session.cookies.set("last_order", str(order))

    def body():
        session = requests.Session()
        session.cookies.set("id", str(world.call("login")))
        for order in range(3):
            ship(session, order)

    assert_each_order_ships_once(simulate, body)


@pytest.mark.parametrize("has_begun", [False, True], ids=["new", "in_a_transaction"])
def test_a_database_session_that_an_effect_commits_is_no_conflict(simulate, has_begun):
    @effect(key="{order}")
    def ship(session, order):
        session.execute(sqlalchemy.text("select 1"))
        session.commit()
        world.call("ship", order)

    def body():
        with Session(sqlalchemy.create_engine("sqlite://")) as session:
            if has_begun:
                session.execute(sqlalchemy.text("select 1"))
            for order in range(3):
                ship(session, order)

    assert_each_order_ships_once(simulate, body)


def empty_bucket():
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    config = botocore.config.Config(defaults_mode="legacy")
    s3 = botocore.session.Session().create_client(
        "s3", "us-east-1", endpoint_url="http://s3.invalid", config=config, **keys
    )
    stubber = Stubber(s3)
    for _ in range(3):
        stubber.add_client_error("get_object", "NoSuchKey", http_status_code=404)
    stubber.activate()
    return s3


def has_label(s3, order):
    try:
        return bool(s3.get_object(Bucket="labels", Key=str(order)))
    except s3.exceptions.NoSuchKey:
        return False


@pytest.mark.parametrize("looker", ["step", "effect"])
def test_the_error_classes_that_an_aws_client_loads_are_no_conflict(simulate, looker):
    @effect(key="{order}")
    def ship(s3, order):
        if looker == "step" or not has_label(s3, order):
            world.call("ship", order)

    look = step(has_label)

    def body():
        s3 = empty_bucket()
        for order in range(3):
            if looker == "effect" or not look(s3, order):
                ship(s3, order)

    assert_each_order_ships_once(simulate, body)


def test_a_step_that_sets_a_session_up_does_so_in_every_launch(simulate):
    @step
    def select_account(session):
        session.headers["X-Account"] = "acme"
        session.cookies.set("id", "1")

    @effect(key="{order}")
    def ship(session, order):
        world.call("ship", (session.headers.get("X-Account"), session.cookies.get("id")))

    def body():
        session = requests.Session()
        select_account(session)
        upload()
        ship(session, 1)

    run = simulate(one_task(body), Outage(upload, times=2))
    assert (run.state, world.got("ship")) == ("success", [("acme", "1")])


def test_a_wait_that_has_ended_stays_ended_though_its_token_is_new(simulate):
    def body():
        headers = {"Authorization": f"Bearer {world.call('login')}"}
        wait_until(lambda: bool(headers) and 600 <= elapsed().total_seconds() < 2400)
        pay(1)
        sleep("1h")
        pay(2)

    assert (simulate(one_task(body)).state, world.got("pay")) == ("success", [1, 2])
