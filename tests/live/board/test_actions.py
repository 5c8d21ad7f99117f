import pytest


def path_of(run):
    return f"/dags/{run.dag_id}/runs/{run.run_id}"


@pytest.mark.everywhere
def test_each_thing_that_needs_a_person_is_settled_through_rest(start, service, admin, as_user):
    service.script("/pay", 500)
    run = start("board_needs_people", approvers=["admin"])
    run.until(lambda: admin.causes(run).keys() == {"effect", "question", "signal"}, "all three to block")
    run.wait_parked(3)
    causes = {kind: admin.get(f"/causes/{cause['id']}") for kind, cause in admin.causes(run).items()}
    assert "All 7 boxes" in admin.page(f"/causes/{causes['question']['id']}")
    assert "It happened" in admin.page("/task", dag_id=run.dag_id, run_id=run.run_id, task_id="doubt")

    question = f"/blocks/{causes['question']['oldest']['id']}"
    assert admin.refusal(f"{question}/resume")[0] == 409
    assert admin.refusal(f"/blocks/{causes['signal']['oldest']['id']}/approve")[0] == 409
    assert admin.do(f"{question}/approve", comment="go") == "admin approved (go): Ship it?"
    status, why = admin.refusal(f"{question}/reject")
    assert (status, "admin approved" in why) == (409, True)
    admin.do(f"{path_of(run)}/signals", name=causes["signal"]["signal"], payload={"n": 1})
    settle = f"/effects/{causes['effect']['effect']['id']}/settle"
    admin.do(settle, happened=True, result="re_1")
    assert admin.refusal(settle, happened=False)[0] == 409
    run.until(lambda: "limit" in admin.causes(run), "the limit to be spent")
    assert "of 1, all spent" in admin.page("/run", dag_id=run.dag_id, run_id=run.run_id)
    assert "now 3.5" in admin.do(f"{path_of(run)}/budget/limits", name="usd", amount="2.5")
    assert "now 7" in admin.do(f"{path_of(run)}/budget/retries", amount=2)

    assert run.wait() == "success"
    assert [run.xcom(task) for task in ("ask", "listen", "doubt")] == ["go", {"n": 1}, "re_1"]
    assert len(service.calls("/pay")) == 1
    assert {row.owner for row in run.select("owner", "log", "and event like 'blocked.%'")} == {"admin"}
    assert "This ended" in admin.page(f"/causes/{causes['question']['id']}")


def test_the_auth_manager_decides_who_is_an_approver(start, admin):
    run = start("questions", approvers=["treasurer"])
    run.wait_for("work", "awaiting_input")
    block = admin.causes(run)["question"]["oldest"]["id"]
    assert admin.refusal(f"/blocks/{block}/approve") == (403, "admin is not among the approvers: treasurer.")
    assert admin.get(f"/blocks/{block}")["question"]["status"] == "open"


def test_a_plan_is_failed_resumed_suspended_and_cancelled(start, service, admin):
    run = start("board_work")
    run.wait_parked()
    load, report = admin.get(f"{path_of(run)}/graph")["boxes"]
    assert (load["is_root_cause"], report["behind"], report["held_by"]) == (True, "load", [0])
    block = admin.causes(run)["own"]["oldest"]["id"]
    admin.do(f"/blocks/{block}/fail", comment="no file today")
    status, why = admin.refusal(f"/blocks/{block}/resume")
    assert (status, "failed by person" in why) == (409, True)
    assert run.wait() == "failed"
    assert "no file today" in admin.page("/run", dag_id=run.dag_id, run_id=run.run_id)
    assert admin.refusal(f"{path_of(run)}/cancel")[0] == 409

    assert "Cleared 2 tasks" in admin.do(f"{path_of(run)}/tasks/load/resume")
    run.wait_parked()
    admin.do(f"{path_of(run)}/suspend")
    assert admin.get(path_of(run))["state"] == "suspended"
    assert admin.do(f"{path_of(run)}/resume") == "The plan is no longer suspended."
    admin.do(f"{path_of(run)}/cancel")
    assert run.wait() == "failed"
    assert {node["state"] for node in admin.get(path_of(run))["nodes"]} == {"cancelled"}


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/causes/c999999999", 404, "No block or cause has the id 'c999999999'"),
        ("/blocks/nonsense", 404, "No block or cause has the id 'nonsense'"),
        ("/dags/board_work/runs/a/b", 404, "has no run 'a/b'"),
        ("/causes?reason=sad", 422, "reason: "),
        ("/causes?resaon=missing_input", 422, "resaon: Extra inputs"),
        ("/causes?limit=201", 422, "limit: Input should be less than or equal to 200"),
        ("/blocks?search=%00", 422, "search: "),
        ("/time-lost?period=soon", 422, "period='soon'"),
        ("/time-lost?period=400d", 422, "over the limit of 366 days"),
    ],
)
def test_a_bad_query_is_told_its_cause(admin, path, status, cause):
    answer = admin.call("GET", path)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_a_page_says_in_words_what_is_wrong(admin):
    answer = admin.http.get("/blocked/causes/<i>")
    assert (answer.status_code, answer.headers["Content-Type"]) == (404, "text/html; charset=utf-8")
    assert "has the id &#39;&lt;i&gt;&#39;" in answer.text
    assert "No cause matches" in admin.page("/", search="nothing has this text", reason="")


@pytest.mark.parametrize(
    ("payload", "status"),
    [(b'"%b"' % (b"x" * 200_000), 413), (b'"%b"' % (b"x" * 70_000), 422), (b"NaN", 422), (b'"\\ud800"', 422)],
    ids=["over the body's limit", "over a payload's limit", "not a number", "half a character"],
)
def test_a_bad_body_is_refused(admin, payload, status):
    answer = admin.http.post(
        "/blocked/api/dags/board_work/runs/none/signals",
        content=iter([b'{"name": "go", "payload": ', payload, b"}"]),
        headers={"Content-Type": "application/json"},
    )
    assert answer.status_code == status, answer.text
