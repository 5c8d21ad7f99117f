"""Two Dags wait for one dependency. The tenant may see only one of them."""

import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace
from urllib.parse import urljoin, urlsplit

import httpx
import pytest
from fastapi import routing

from harness.client import PARKED
from harness.service import Service

pytestmark = [pytest.mark.xdist_group("board_access"), pytest.mark.everywhere]

HOSTILE = "<script>alert(1)</script>\x1b[2J\u202e[bold]{{ 7*7 }}'\"%_" + "x" * 5000
BODIES = {
    "settle": {"happened": True},
    "signals": {"name": "go"},
    "retries": {"amount": 1},
    "limits": {"name": "usd", "amount": 1},
}


@pytest.fixture(scope="module")
def scene(airflow, admin):
    service = Service()
    service.script("/pay", 500)
    secret = airflow.trigger("board_secret", url=service.url)
    secret.wait_for("secret_outage", *PARKED)
    own = airflow.trigger("board_tenant", url=service.url, message=HOSTILE)
    own.wait_parked(2)
    own.until(lambda: service.calls("/told"), "the message")
    secret.until(
        lambda: "secret pager" in str(admin.causes(secret)["dependency"]["undelivered"]), "the pager to fail"
    )
    secret.until(lambda: admin.get("/effects", dag_id=secret.dag_id)["effects"], "the effect")
    yield SimpleNamespace(
        secret=secret, own=own, service=service, shared=admin.causes(own)["dependency"]["id"]
    )
    for run in (secret, own):
        airflow.rest("PATCH", run.path, {"state": "failed"})
    service.close()


@pytest.fixture(scope="module")
def requests_about(scene, admin):
    """A request for every route that the application has, about one task of a run."""
    from airflow_blocked.provider.server import app

    def requests(run, task_id):
        where = {"dag_id": run.dag_id, "run_id": run.run_id}
        (block,) = admin.get("/blocks", search=task_id, reason=reasons[task_id], **where)["blocks"]
        effect_id = admin.get("/effects", dag_id="board_secret")["effects"][0]["id"]
        ids = {**where, "task_id": task_id, "block_id": block["id"], "cause_id": block["cause"]}
        ids.update(effect_id=effect_id, name="board.css")
        # Newer releases of FastAPI keep included routers whole.
        for route in getattr(routing, "iter_route_contexts", iter)(app.routes):
            (method,) = route.methods
            query = {p.name: ids[p.name] for p in route.dependant.query_params if p.name in ids}
            body = {"json": BODIES.get(route.path.rpartition("/")[2])} if method == "POST" else {}
            yield method, "/blocked" + route.path_format.format(**ids), {"params": query, **body}

    reasons = {"shared": "external_service_unavailable", "own": "missing_input"}
    reasons["secret_outage"] = reasons["shared"]
    return lambda *about: list(requests(*about))


def test_nobody_gets_401_from_every_route(airflow, scene, requests_about):
    with httpx.Client(base_url=airflow.stack.url, timeout=120, trust_env=False) as nobody:
        answers = {
            path: nobody.request(m, path, **more) for m, path, more in requests_about(scene.own, "own")
        }
    assert len(answers) > 30
    assert {path: answer.status_code for path, answer in answers.items()} == dict.fromkeys(answers, 401)


def test_a_viewer_reads_every_route_writes_to_none_and_is_shown_no_button(scene, as_user, requests_about):
    viewer = as_user("viewer")
    for method, path, more in requests_about(scene.own, "own"):
        answer = viewer.http.request(method, path, **more)
        assert answer.status_code == (200 if method == "GET" else 403), (path, answer.text)
        assert "data-post" not in answer.text


def test_no_route_tells_a_tenant_anything_of_another_dag(scene, admin, as_user, requests_about):
    tenant, seen_by_admin = as_user("tenant"), ""
    for method, path, more in (*requests_about(scene.own, "shared"), *requests_about(scene.own, "own")):
        if method == "GET" and "openapi" not in path:
            answer = tenant.http.get(path, **more)
            assert answer.status_code == 200, (path, answer.text)
            assert "secret" not in answer.text, path
            seen_by_admin += admin.http.get(path, **more).text
    for leak in (
        "board_secret",
        "secret_team",
        "secret error",
        "secret pager",
        "secret_system",
        "pay(secret)",
    ):
        assert leak in seen_by_admin
    assert "secret" not in scene.own.log()
    assert not [call for call in scene.service.calls("/told") if b"secret" in call.body]


def test_a_tenant_counts_only_their_own_tasks(scene, admin, as_user):
    tenant = as_user("tenant")
    page = tenant.get("/causes")
    assert (page["total_entries"], page["tasks"], tenant.get("/blocks")["total_entries"]) == (2, 2, 2)
    assert page["owners"] == sorted({cause["owner"] for cause in page["causes"]})
    shared = tenant.get(f"/causes/{scene.shared}")
    assert (shared["waiting"], shared["dags"], shared["owner"]) == (1, {"board_tenant": 1}, "tenants")
    assert admin.get(f"/causes/{scene.shared}")["dags"] == {"board_secret": 1, "board_tenant": 1}
    (dependency,) = tenant.get("/dependencies")["dependencies"]
    assert (dependency["breaker"], dependency["waiting"], dependency["failures"]) == ("open", 1, None)
    assert [loss["blocks"] for loss in tenant.get("/time-lost")["by_dependency"]] == [1]
    assert tenant.get("/effects") == {"effects": [], "total_entries": 0}


@pytest.mark.parametrize("guess", [{"search": "secret"}, {"owner": "secret_team"}])
def test_a_filter_confirms_no_guess_about_another_dag(scene, admin, as_user, guess):
    assert scene.shared in [cause["id"] for cause in admin.get("/causes", **guess)["causes"]]
    for path in ("/causes", "/blocks"):
        assert as_user("tenant").get(path, **guess)["total_entries"] == 0


def test_a_tenant_can_neither_read_nor_change_another_dag(scene, as_user, requests_about):
    tenant = as_user("tenant")
    for method, path, more in requests_about(scene.secret, "secret_outage"):
        by_id = re.search(r"/(blocks|effects)/", path)
        if by_id or "board_secret" in path or "dag_id" in more["params"]:
            assert tenant.http.request(method, path, **more).status_code == (404 if by_id else 403), path
    assert tenant.call("GET", "/causes", dag_id="board_secret").status_code == 403


def test_a_write_by_cookie_must_come_from_the_page(airflow, scene, admin):
    cookie = {"Cookie": "_token=" + admin.http.headers["Authorization"].split()[1]}

    def status(**headers):
        address = f"{airflow.stack.url}/blocked/api/causes/c0/resume"
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return httpx.post(address, headers={**cookie, **named}, timeout=120, trust_env=False).status_code

    assert status() == status(Authorization="Basic eDp5") == 403
    assert status(X_Requested_With="fetch", Sec_Fetch_Site="same-site") == 403
    assert status(X_Requested_With="fetch", Sec_Fetch_Site="same-origin") == 404


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def pages(admin, requests):
    for _, path, more in requests:
        if "/api/" not in path and "/static/" not in path:
            answer = admin.http.get(path, **more)
            yield answer, Tags(answer.text)


def test_hostile_text_stays_text_in_pages_and_terminals(airflow, scene, admin, requests_about, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    shown = 0
    for answer, page in pages(admin, requests_about(scene.own, "own")):
        assert all("src" in attributes for tag, attributes in page.found if tag == "script")
        assert not re.search("\x1b|\u202e|<b>owner|x{1001}", answer.text)
        assert answer.headers["Content-Security-Policy"].startswith("default-src 'self'")
        shown += "<script>alert(1)</script>\\x1b[2J\\u202e[bold]{{ 7*7 }}" in page.text
    assert shown >= 4
    assert not Tags(admin.page("/", search='"><i>', owner='"><i>')).found.count(("i", {}))
    for command in (
        ("list", "-d", "board_tenant"),
        ("causes", "-d", "board_tenant"),
        ("show", *scene.own.ids),
    ):
        printed = airflow.cli(*command)
        assert "\\x1b[2J\\u202e[bold]" in printed
        assert "\x1b[2J" not in printed


def test_a_search_takes_wildcards_as_text(scene, admin):
    assert admin.get("/causes", dag_id="board_tenant", search="%_X")["total_entries"] == 1
    assert admin.get("/causes", dag_id="board_tenant", search="%%")["total_entries"] == 0


def test_pages_assets_calls_and_links_keep_the_path_of_base_url(airflow, scene, admin, requests_about):
    prefix = urlsplit(airflow.stack.url).path
    addresses = {
        urljoin(str(answer.url), address)
        for answer, page in pages(admin, requests_about(scene.own, "own"))
        for _, attributes in page.found
        for address in map(attributes.get, ("href", "src", "action", "data-post"))
        if address
    }
    assert [each for each in addresses if not each.startswith(f"{airflow.stack.url}/")] == []
    assert {admin.http.get(each).status_code for each in addresses if "/static/" in each} == {200}
    assert any("/blocked/api/" in each for each in addresses)
    assert admin.get("/openapi.json")["servers"] == [{"url": f"{prefix}/blocked"}]

    event = json.loads(scene.service.calls("/told")[0].body)
    page = f"{prefix}/blocked/causes/{event['cause']}"
    assert event["link"] == f"{airflow.stack.url}/plugin/blocked{page}"
    assert (
        urlsplit(str(admin.http.get(f"/blocked/causes/{event['cause']}").raise_for_status().url)).path == page
    )


def test_pages_follow_each_other_and_agree_with_the_command_line(airflow, scene, admin):
    def listed(path, **window):
        page = admin.get(path, dag_id="board_tenant", **window)
        assert page["total_entries"] == 2
        return [row["id"] for row in page[path[1:]]]

    for path, command in (("/causes", ["causes"]), ("/blocks", ["list", "--no-behind"])):
        one_by_one = [each for offset in range(3) for each in listed(path, limit=1, offset=offset)]
        assert one_by_one == [row["id"] for row in airflow.blocked(*command, "-d", "board_tenant")]
        assert len(set(one_by_one)) == 2
    (behind,) = airflow.blocked("list", "-d", "board_tenant", "--reason", "upstream_dependency")
    assert [behind] == admin.get("/blocks", dag_id="board_tenant", behind=True)["behind"]


def test_the_overdue_come_first_and_the_acknowledged_last(airflow, scene, admin):
    def order():
        return [cause["id"] for cause in admin.get("/causes", dag_id="board_tenant")["causes"]]

    own = admin.causes(scene.own)["own"]["id"]
    assert order() == [scene.shared, own]
    airflow.sql("update blocked_cause set sla_at = opened_at where id = :id", id=int(own[1:]))
    assert order() == [own, scene.shared]
    assert admin.get("/causes", dag_id="board_tenant", status="overdue")["total_entries"] == 1
    admin.do(f"/causes/{own}/acknowledge")
    assert order() == [scene.shared, own]
    assert admin.refusal(f"/causes/{own}/acknowledge") == (409, f"admin has already acknowledged {own}.")


def test_a_shared_cause_is_resumed_only_for_the_dags_that_one_may_edit(scene, admin, as_user):
    """Last, because it ends the scene."""
    for user in ("tenant", "neighbour"):
        assert as_user(user).refusal(f"/causes/{scene.shared}/acknowledge")[0] == 403
    assert as_user("neighbour").do(f"/causes/{scene.shared}/resume") == "Resumed 1 task."
    resumed = scene.own.airflow.sql(
        "select dag_id from blocked_block where cause_id = :id and resumed_by is not null",
        id=int(scene.shared[1:]),
    )
    assert "board_secret" not in [row.dag_id for row in resumed]
    scene.own.wait_for("shared", "success")
