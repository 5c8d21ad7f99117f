import json
from pathlib import Path

import pytest

from harness.service import Answer, throttled
from tests.dag_helpers import real_plans

pytestmark = pytest.mark.xdist_group("dagtest")


def node(name, tool, *after, **args):
    return {"id": name, "tool": tool, "after": list(after), "args": args}


def get(name, *after, **more):
    return {**node(name, "get", *after, path=f"/{name}"), **more}


@pytest.fixture
def run(tester, service):
    source = (Path(__file__).parent / "dags" / "plans.py").read_text()

    def test(dag_id, *nodes, answers=None, text=None, **heading):
        plan, env = text or json.dumps({**heading, "nodes": nodes}), {"AIRFLOW__BLOCKED__SKIP_TIME": "True"}
        tested = tester.test(source, dag_id, env=env, url=service.url, plan=plan, blocked_answers=answers)
        print(tested.output)
        return tested

    return test


def value(tested, task_id, key="return_value", index=-1):
    where = f"""and task_id = '{task_id}' and "key" = '{key}' and map_index = {index}"""
    return json.loads(tested.run.select("value", "xcom", where)[0].value)


def states(tested):
    rows = tested.run.select("rendered_map_index, state", "task_instance", "and task_id = 'plan.node'")
    return {name: state for name, state in rows if state != "removed"}


def test_results_flow_by_reference_and_no_text_is_rendered(run, service):
    service.script("/sly", Answer(body="${order} {{ ds }}"))
    arguments = {
        "total": "${order.total}",
        "text": "${order.items[0].name of it} for $$${order.total}, $${literal}",
        "nested": [{"again": "${sly}"}],
        "template": "{{ 6 * 7 }} {% raw %}",
    }
    last = {**node("last", "echo", **arguments), "checkpoint_key": "{ti.__class__} {{ 1 / 0 }}"}
    tested = run("given", last, node("order", "order"), get("sly"))
    assert value(tested, "plan.results")["last"] == {
        "total": 12.5,
        "text": "tea for $12.5, ${literal}",
        "nested": [{"again": "${order} {{ ds }}"}],
        "template": "{{ 6 * 7 }} {% raw %}",
    }
    assert value(tested, "plan.node", "blocked_checkpoint", 2)["node_id"] == "last"
    assert tested.run.launches() == 6


def test_a_failure_or_a_skip_ends_only_what_is_behind_it(run, service):
    service.script("/bad", 400)
    tested = run(
        "given",
        *(get("bad"), get("child", "bad"), get("grandchild", "child"), node("order", "order")),
        *(node("idle", "skip"), get("unneeded", "idle"), node("typo", "echo", x="${order.totl}")),
        node("attribute", "echo", x="${order.total.__class__}"),
    )
    assert states(tested) == {
        **dict.fromkeys(["bad", "typo", "attribute"], "failed"),
        **dict.fromkeys(["child", "grandchild"], "upstream_failed"),
        **dict.fromkeys(["idle", "unneeded"], "skipped"),
        "order": "success",
    }
    assert tested.run.state == "failed"
    assert "order has no field 'totl'. Did you mean 'total'?" in tested.output
    assert "order.total is a float, and has no .__class__" in tested.output


def test_a_node_carries_the_settings_of_a_guarded_task(run, service):
    service.script("/ready", Answer(body=False), Answer(body=True))
    service.script("/throttled", throttled(600), 200)
    service.script("/stubborn", *[500] * 12, 200)
    service.script("/slow", 500)
    tested = run(
        "given",
        get("gated", ready={"tool": "get", "args": {"path": "/ready"}}),
        get("throttled", needs="shop", retry={"attempts": 1}),
        get("stubborn", retry={"attempts": 13, "delays": "1s"}),
        get("slow", timeout="1h", retry={"delays": "2h"}),
        get("late", deadline="2020-01-01T00:00:00Z"),
        get("allowed", approval=True),
        get("refused", approval="May I?"),
        answers={"allowed": "approve", "refused": "reject"},
    )
    calls = {name: len(service.calls(f"/{name}")) for name in [*states(tested), "ready"]}
    assert calls == {
        "ready": 2,
        "gated": 1,
        "throttled": 2,
        "stubborn": 13,
        "slow": 1,
        "late": 0,
        "allowed": 1,
        "refused": 0,
    }
    failed = {name for name, state in states(tested).items() if state == "failed"}
    assert failed == {"slow", "late", "refused"}
    assert "its deadline, 2020-01-01 00:00:00 UTC, has passed" in tested.output


def test_a_plan_cannot_raise_the_authors_limits(run, service):
    service.script("/flaky", 500)
    flaky = get("flaky", retry={"attempts": 50})
    run("limited", flaky, node("costly", "ponder", times=5), limits={"usd": 100})
    assert (len(service.calls("/flaky")), len(service.calls("/think"))) == (2, 2)


def test_a_plan_can_lower_them(run, service):
    service.script("/flaky", 500)
    run("limited", get("flaky"), node("costly", "ponder", times=5), limits={"usd": 1}, retry_budget=0)
    assert (len(service.calls("/flaky")), len(service.calls("/think"))) == (1, 1)


def test_a_loaded_plan_obeys_a_policy_that_is_applied_afterwards(run, service):
    service.script("/flaky", 500)
    tested = run("loaded")
    assert value(tested, "text") == {"a": "{{ 6 * 7 }}", "b": {"name of it": "tea"}}
    assert len(service.calls("/flaky")) == 2


def test_a_bad_plan_runs_nothing_and_is_not_retried(run, service):
    tested = run("given", get("a"), node("b", "gett", "c"))
    assert "The plan has 2 faults" in tested.output
    assert (tested.run.state, tested.run.tasks()["plan.check"].try_number) == ("failed", 1)
    assert not service.calls("/a")


def test_a_planners_text_is_never_a_path(run, tmp_path):
    (path := tmp_path / "plan.json").write_text(json.dumps({"nodes": [get("a")]}))
    assert "A plan is a mapping" in run("given", text=str(path)).output


def test_a_plan_that_is_skipped_is_no_failure(run):
    tested = run("unwanted")
    assert (tested.run.state, tested.run.states()["plan.results"]) == ("success", "skipped")


def test_a_replan_runs_only_what_has_changed(run, service):
    kept = [get("look"), node("pay", "pay", "look", what="hotel")]
    second = [*kept, node("renamed", "pay", what="hotel"), node("mail", "echo", paid="${pay}")]
    service.script("/fly", 400)
    service.script("/replan", Answer(body={"nodes": [node("a", "pya")]}), Answer(body={"nodes": second}))
    tested = run("replanned", *kept, get("fly", "look"), get("mail", "fly"), get("bye", "mail"))

    assert tested.run.state == "success"
    assert value(tested, "plan.results")["mail"] == {"paid": "ok"}
    assert [len(service.calls(path)) for path in ("/planner", "/look", "/pay", "/fly")] == [1, 1, 1, 1]
    failed, refused = (json.loads(call.query["setback"]) for call in service.calls("/setback"))
    assert (failed["results"], failed["not_run"]) == ({"look": "ok", "pay": "ok"}, ["mail", "bye"])
    assert "400" in failed["failures"]["fly"]
    assert failed["checkpoints"]["pay"]["side_effects"] == [
        {"name": "pay", "key": "hotel", "status": "confirmed"}
    ]
    assert refused["faults"] == ["node a: There is no tool 'pya'. Did you mean 'pay'?"]


def test_replanning_repairs_the_first_plan_and_ends_at_max_generations(run, service):
    service.script("/fly", 400)
    service.script("/replan", Answer(body={"nodes": [get("fly")]}))
    tested = run("replanned", text="{oops")
    assert "max_generations=3" in tested.output
    assert (tested.run.state, len(service.calls("/fly"))) == ("failed", 3)


@pytest.mark.skipif(not real_plans.SAMPLE, reason="The real plans are not here.")
@pytest.mark.parametrize("number", [0, 1])
def test_a_real_plan_gives_the_same_through_both_entry_points(run, number):
    loaded, results = run(f"real_load_{number}"), value(run(f"real_run_{number}"), "plan.results")
    assert set(results) == {each["id"] for each in real_plans.SAMPLE[number]["plan"]["nodes"]}
    assert results == {name: value(loaded, name) for name in results}


def test_a_read_with_no_edge_fails_a_blockable_task_and_warns_an_adopted_one(dags_test):
    tested = dags_test("inversions.inverted")
    tasks = tested.run.tasks()
    assert {name: row.try_number for name, row in tasks.items() if row.state != "success"} == {
        "in_body": 1,
        "in_template": 1,
    }
    assert value(tested, "adopted") == [3]
    assert "Dependency inversion: adopted reads the output of 'stray'" in tested.output
