"""A step gets only its own result, whatever it is given."""

import asyncio
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import httpx
import pytest
from airflow.sdk import BaseHook, get_current_context
from pydantic import BaseModel, SecretStr

from airflow_blocked import effect, step
from airflow_blocked.testing import Outage
from tests.dag_helpers.replays import new_id, one_task, throttled, upload, world


@pytest.mark.parametrize("throttled_call", ["pay", "quote"])
def test_each_database_row_is_paid_its_own_amount(simulate, throttled_call):
    @step
    def quote(row):
        world.call("quote")
        return row["amount"]

    @effect(key="{name}")
    def pay(name, amount):
        world.call("pay", (name, amount))

    def body():
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            database.execute("create table owed (name, amount)")
            database.execute("insert into owed values ('ann', 10), ('bob', 20), ('cy', 30)")
            database.executemany("delete from owed where name = ? and amount = ?", world.got("pay"))
            for row in database.execute("select * from owed order by name").fetchall():
                pay(row["name"], quote(row))

    world.fail(throttled_call, throttled(), at=[3])
    run = simulate(one_task(body))
    assert (run.state, world.got("pay")) == ("success", [("ann", 10), ("bob", 20), ("cy", 30)])


async def answer(region):
    """The first region answers last, so that a 429 from it leaves only the other's result."""
    if region == "eu":
        await world.wait_async("us has answered")
    world.call(region)
    world.event(f"{region} has answered").set()
    return f"rows of {region}"


async def serve(request):
    return httpx.Response(200, text=await answer(request.url.host.split(".")[0]))


@step
async def fetch_with(client):
    return (await client.get("/rows")).text


def by_base_url(region):
    transport = httpx.MockTransport(serve)
    return fetch_with(httpx.AsyncClient(base_url=f"http://{region}.invalid", transport=transport))


class Report:
    def __init__(self, regions):
        self.regions = regions

    @step
    async def fetch(self):
        return await answer(self.regions[0])


def by_list_on_self(region):
    return Report([region]).fetch()


def by_float_in_closure(region):
    rate = {"eu": 0.2, "us": 0.1}[region]

    @step
    async def fetch():
        return await answer("eu" if rate > 0.15 else "us")

    return fetch()


def by_dict_in_closure(region):
    query = {"where": {"region": region}}

    @step
    async def fetch():
        return await answer(query["where"]["region"])

    return fetch()


def by_lambda_in_closure(region):
    choose = {
        "eu": lambda: "eu",
        "us": lambda: "us",
    }[region]

    @step
    async def fetch():
        return await answer(choose())

    return fetch()


@step
async def fetch_chosen(choose):
    return await answer(choose())


def by_closure_of_an_argument(region):
    return fetch_chosen(lambda: region)


def by_partial(region):
    return fetch_chosen(partial(str, region))


def by_generator(region):
    return fetch_chosen((each for each in [region]).__next__)


class VendorClient:
    def __init__(self, region, api_key="key"):
        self.region, self.api_key = region, api_key

    def close(self): ...


@step
async def fetch_nested(options):
    return await answer(options["clients"][0].region)


def by_client_within_containers(region):
    return fetch_nested({"clients": [VendorClient(region)]})


@pytest.mark.parametrize(
    "fetch",
    [
        by_base_url,
        by_list_on_self,
        by_float_in_closure,
        by_dict_in_closure,
        by_lambda_in_closure,
        by_closure_of_an_argument,
        by_partial,
        by_generator,
        by_client_within_containers,
    ],
)
def test_gathered_steps_that_differ_each_get_their_own_result(simulate, fetch):
    async def both():
        new_id()  # It loads the record, so the two calls then begin in their order.
        return await asyncio.gather(fetch("eu"), fetch("us"))

    world.fail("eu", throttled())
    run = simulate(one_task(lambda: asyncio.run(both())))
    assert (run.state, run.results["work"]) == ("success", ["rows of eu", "rows of us"])


def test_a_step_that_is_given_an_open_file_gets_no_result_of_another_file(simulate, tmp_path):
    @step
    def parse(file):
        return file.read()

    def body():
        (tmp_path / "inbox").write_text(f"delivery {world.call('deliver')}")
        with (tmp_path / "inbox").open() as file:
            parsed = parse(file)
        upload()
        return parsed

    run = simulate(one_task(body), Outage(upload, times=1))
    assert run.results == {"work": "delivery 2"}


class Pager:
    def __init__(self):
        self.offset = 0

    @step
    def next_page(self):
        world.call("page")
        self.offset += 1
        return self.offset - 1


def with_offset_on_self():
    return Pager().next_page


def with_offset_in_closure():
    offset = 0.0

    @step
    def next_page():
        nonlocal offset
        world.call("page")
        offset += 1
        return int(offset) - 1

    return next_page


@step
def next_page_after(seen):
    world.call("page")
    seen.append(len(seen))
    return seen[-1]


def with_offset_in_argument():
    return partial(next_page_after, [])


@pytest.mark.parametrize("pager", [with_offset_on_self, with_offset_in_closure, with_offset_in_argument])
def test_a_step_that_changes_its_input_repeats_no_page(simulate, pager):
    def body():
        next_page = pager()
        return [next_page() for _ in range(4)]

    world.fail("page", throttled(), at=[3])
    assert simulate(one_task(body)).results == {"work": [0, 1, 2, 3]}


class VendorHook(BaseHook):
    def __init__(self, vendor_conn_id):
        super().__init__()
        self.vendor_conn_id, self.session = vendor_conn_id, object()


def new_token():
    return f"token-{world.call('token')}"


@pytest.mark.parametrize(
    "make",
    [
        lambda: VendorHook("vendor"),
        lambda: VendorClient("eu", api_key=new_token()),
        lambda: httpx.Client(
            base_url="http://eu.invalid",
            headers={"Authorization": f"Bearer {new_token()}"},
            transport=httpx.MockTransport(print),
        ),
        lambda: get_current_context()["ti"],
        lambda: get_current_context()["task"],
        get_current_context,
        lambda: dict.fromkeys("ab" if world.call("order") == 1 else "ba"),
    ],
    ids=["hook", "client", "httpx", "task_instance", "operator", "context", "reordered_dict"],
)
def test_an_argument_that_is_made_anew_in_each_launch_does_not_run_the_step_again(simulate, make):
    @step
    def fetch(given):
        return world.call("fetch")

    run = simulate(one_task(lambda: [fetch(make()), upload()][0]), Outage(upload, times=2))
    assert (run.results, run.calls["fetch"]) == ({"work": 1}, 1)


def test_a_key_says_what_tells_the_calls_of_a_step_apart(simulate):
    @step(key="{page}")
    def fetch(page, rows):
        world.call("fetch", page)
        return page

    def body():
        pages = "ab" if world.call("launch") == 1 else "ba"
        found = {page: fetch(page, (row for row in ())) for page in pages}
        upload()
        return found

    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.results["work"], world.got("fetch")) == ({"a": "a", "b": "b"}, ["a", "b"])


def test_an_ignored_argument_of_a_step_may_differ_and_the_others_still_count(simulate):
    @step(ignore=["asked_at"])
    def fetch(page, asked_at):
        world.call("fetch", page)
        return page

    def body():
        pages = "ab" if world.call("launch") == 1 else "cba"
        found = [fetch(page, datetime.now()) for page in pages]
        upload()
        return found

    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.results["work"], world.got("fetch")) == (["c", "b", "a"], ["a", "b", "c"])


class Login(BaseModel):
    user: str
    password: SecretStr


@pytest.mark.parametrize("decorator", [step, effect(key="once")], ids=["step", "effect"])
@pytest.mark.parametrize(
    ("make", "use", "expected"),
    [
        (
            lambda: Login(user="ann", password="hunter2"),
            lambda login: login.password.get_secret_value(),
            "hunter2",
        ),
        (lambda: Counter("abb"), lambda counts: (counts.most_common(1), counts["z"]), ([("b", 2)], 0)),
        (lambda: defaultdict(list, a=[1]), lambda groups: (groups["a"], groups["z"]), ([1], [])),
        (lambda: [defaultdict(Counter, a=Counter("b"))], lambda rows: rows[0]["z"]["b"], 0),
    ],
    ids=["secret", "counter", "defaultdict", "nested"],
)
def test_a_result_comes_back_as_it_was_returned(simulate, decorator, make, use, expected):
    @decorator
    def produce():
        return make()

    def body():
        result = produce()
        upload()
        world.call("use", (type(result), use(result)))

    run = simulate(one_task(body), Outage(upload, times=1))
    assert (run.state, run.calls["produce"]) == ("success", 1)
    assert world.got("use") == [(type(make()), expected)]


MOST_READS = 5_000


@dataclass(eq=False, repr=False)
class Peer:
    name: int
    peers: list = field(default_factory=list)

    def __getattribute__(self, name):
        # A walk of every path would not end, so it is cut short.
        if name in ("peers", "__dict__"):
            world.attempts["read"] += 1
            if world.attempts["read"] > MOST_READS:
                raise RuntimeError("The peers have been read too often.")
        return super().__getattribute__(name)


def test_objects_that_all_point_at_each_other_are_each_read_only_a_few_times(simulate):
    @step
    def name_of(peer):
        return peer.name

    def body():
        peers = [Peer(number) for number in range(14)]
        for peer in peers:
            peer.peers = [other for other in peers if other is not peer]
        names = [name_of(peers[0]), name_of(peers[1])]
        upload()
        return names

    run = simulate(one_task(body), Outage(upload, times=1))
    assert world.attempts["read"] <= MOST_READS
    assert (run.results, run.calls["name_of"]) == ({"work": [0, 1]}, 2)


@pytest.mark.parametrize("decorator", [step, effect(key="once")], ids=["step", "effect"])
def test_an_argument_that_is_nested_too_deep_is_named_in_the_error(simulate, decorator):
    @decorator
    def measure(family_tree): ...

    def body():
        nested = []
        for _ in range(600):
            nested = [nested]
        measure(nested)

    run = simulate(one_task(body))
    assert run.state == "failed"
    assert "family_tree" in run.notes["work"]
    assert "nested" in run.notes["work"]
    assert "RecursionError" not in run.timeline
