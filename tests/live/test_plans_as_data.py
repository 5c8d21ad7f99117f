import json
import threading

import pytest

from harness.client import Run
from harness.service import Answer
from tests.dag_helpers import real_plans


def get(name, *after, **more):
    return {"id": name, "tool": "get", "args": {"path": f"/{name}"}, "after": after, **more}


def nodes(run):
    rows = run.select("rendered_map_index, state", "task_instance", "and task_id = 'plan.node'")
    return dict(list(map(tuple, rows)))


def test_waiting_nodes_take_no_slot_and_page_nobody(start, service):
    """There is one slot for all nodes, and any block would page at once."""
    let_go = threading.Event()
    service.script("/root", lambda call: 200 if let_go.wait(400) else 500)
    run = start(
        "data_narrow", plan={"nodes": [get("join", "left", "root"), get("left", "root"), get("root")]}
    )
    run.until(lambda: service.calls("/root"), "the root to start")
    assert nodes(run) == {"root": "running", "left": None, "join": None}
    assert run.blocks() == []
    let_go.set()

    assert run.wait() == "success"
    assert [call.path for call in service.calls()] == ["/planner", "/root", "/left", "/join"]
    assert run.launches() == 6


def test_nodes_run_side_by_side_wait_behind_a_block_and_resume_after_a_failure(start, service, airflow):
    both = threading.Barrier(2, timeout=400)
    service.script("/left", lambda call: 200 if both.wait() >= 0 else 500)
    service.script("/right", lambda call: 400 if both.wait() >= 0 else 500, 200)
    plan = [get("left"), get("right"), get("ask", "left", approval=True), get("end", "ask", "right")]
    run = start("data_wide", plan={"nodes": [*plan, get("behind", "ask")]})
    run.until(lambda: nodes(run).get("ask") == "awaiting_input", "the question")
    run.until(lambda: nodes(run)["end"] == "upstream_failed", "the failure to pass on")
    question, behind = (row for row in run.blocks() if row["task_id"] == "plan.node")
    assert (behind["reason"], behind["resume_condition"]) == ("upstream_dependency", "ask goes on")

    airflow.cli("approve", question["id"])
    assert run.wait() == "failed"
    airflow.cli("resume", *run.ids)
    assert run.wait() == "success"
    calls = [len(service.calls(f"/{name}")) for name in ("left", "right", "ask", "behind", "end")]
    assert calls == [1, 2, 1, 1, 1]

    # A clear in Airflow's UI takes the holds away, so each node must look after its own turn.
    service.script("/left", 400)
    run.clear("plan.node", downstream=True)
    assert run.wait() == "failed"
    assert nodes(run) == {"left": "failed", "right": "success"} | dict.fromkeys(
        ("ask", "behind", "end"), "upstream_failed"
    )


@pytest.mark.everywhere
def test_a_replan_is_the_next_generation_and_repeats_nothing(start, service, airflow):
    pay = {"id": "pay", "tool": "pay", "args": {"what": "hotel"}}
    mail = {"id": "mail", "tool": "echo", "args": {"paid": "${pay}"}}
    service.script("/fly", 400)
    service.script("/replan", Answer(body={"nodes": [pay, mail]}))
    first = start("data_replanned", plan={"nodes": [pay, get("fly", "pay")]})
    first.wait()
    second = Run(airflow, first.dag_id, f"gen2__{first.run_id}")
    assert second.wait() == "success"
    assert second.xcom("plan.results") == {"pay": "ok", "mail": {"paid": "ok"}}
    assert second.xcom("planner") == first.xcom("planner")
    assert [call.path for call in service.calls()] == ["/planner", "/pay", "/fly", "/setback", "/replan"]
    assert list(json.loads(service.calls("/setback")[0].query["setback"])["failures"]) == ["fly"]


@pytest.mark.skipif(not real_plans.SAMPLE, reason="The real plans are not here.")
def test_a_real_plan_gives_the_same_through_both_entry_points(start):
    loaded, mapped = start("real_load_1"), start("real_run_1")
    assert (loaded.wait(), mapped.wait()) == ("success", "success")
    assert mapped.xcom("plan.results") == {name: loaded.xcom(name) for name in loaded.states()}
