import json
from collections import Counter
from functools import partial
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked import Escalation, PlanError, Retry, check_plan, effect, load_plan, plan_schema, run_plan
from tests.dag_helpers import real_plans

# One process imports Airflow for all of these.
pytestmark = pytest.mark.xdist_group("plans")


def fetch_order(order_id, verbose=False):
    """Look an order up."""


@effect(key="{amount}", idempotent=True)
def refund(amount, *, idempotency_key): ...


def anything(**arguments): ...


TOOLS = {"fetch_order": fetch_order, "refund": refund, "any": anything, "capped": partial(anything, most=5)}
NAMES = {"dependencies": ["payments"], "escalations": {"finance": Escalation("finance", "1h")}}
needs_real_plans = pytest.mark.skipif(not real_plans.RECORDS, reason="The real plans are not here.")


def faults(plan, tools=TOOLS):
    with pytest.raises(PlanError) as refused:
        check_plan(plan, tools, **NAMES)
    return refused.value.faults


def edges(dag):
    return sorted([parent, task.task_id] for task in dag.tasks for parent in task.upstream_task_ids)


@pytest.mark.parametrize(
    ("fields", "code", "said"),
    [
        ({"tool": "fetch_ordre"}, "unknown_tool", "Did you mean 'fetch_order'?"),
        ({"tool": "os.system"}, "unknown_tool", "The tools are: fetch_order, refund"),
        ({"tool": "refund"}, "missing_argument", "refund needs the argument 'amount'"),
        (
            {"tool": "fetch_order", "args": {"order_id": 1, "verbos": 1}},
            "unknown_argument",
            "mean 'verbose'?",
        ),
        (
            {"tool": "refund", "args": {"amount": 1, "idempotency_key": "k"}},
            "unknown_argument",
            "Leave it out",
        ),
        ({"tool": "capped", "args": {"most": 500}}, "unknown_argument", "Leave it out"),
        ({"args": {"x": "${ordr.total}"}}, "unknown_node", "Did you mean 'order'?"),
        ({"args": {"x": ["${order.total"]}}, "bad_reference", "Write ${node.field[0]}"),
        ({"args": {"x": "${order[a]}"}}, "bad_reference", "is no reference"),
        ({"approval": "Refund $${order.total}?"}, "bad_reference", "write $$${order}"),
        ({"after": "n"}, "cycle", "depends on itself"),
        ({"depends_on": ["order"]}, "invalid", "Did you mean 'after'?"),
        ({"tool": "refund", "arguments": {"amount": 1}}, "invalid", "Did you mean 'args'?"),
        ({"retry": {"atempts": 2}}, "invalid", "Did you mean 'attempts'?"),
        ({"retry": 3}, "invalid", "a mapping of attempts"),
        ({"timeout": "soon"}, "invalid", "'90s'"),
        ({"deadline": "2030-01-01T10:00"}, "invalid", "timezone"),
        ({"args": {"x": float("nan")}}, "invalid", "args.x: nan is not a JSON number"),
        ({"args": {"x": print}}, "invalid", "is not a JSON value"),
        ({"args": {"x": {"__type": "airflow.X", "__var": {}}}}, "invalid", "'__var' is reserved"),
        ({"needs": ["payment"]}, "unknown_dependency", "Did you mean 'payments'?"),
        ({"escalation": "Finance"}, "unknown_escalation", "Did you mean 'finance'?"),
        ({"ready": "fetch_order"}, "missing_argument", "ready: fetch_order needs"),
        ({"approval": "Pay ${nobody}?"}, "unknown_node", "'nobody'"),
    ],
)
def test_a_fault_names_its_node_and_the_fix(fields, code, said):
    (fault,) = faults({"nodes": [{"id": "order", "tool": "any"}, {"id": "n", "tool": "any", **fields}]})
    assert (fault.code, fault.node) == (code, "n")
    assert said in fault.message


def test_faults_of_every_kind_are_listed_at_once():
    nodes = [
        {"id": "a", "tool": "nope", "timeout": -1, "after": ["b"]},
        {"id": "b", "tool": "any", "after": ["a"]},
        {"id": "c", "tool": "any", "after": ["d", "z"]},
        {"id": "d", "tool": "any", "after": ["c"]},
        {"id": "e f", "tool": "any"},
        {"tool": "any"},
        "text",
    ]
    found = Counter(fault.code for fault in faults({"retry_budget": -1, "nodes": nodes}))
    assert found == {"invalid": 5, "unknown_tool": 1, "cycle": 2, "unknown_node": 1}


FIELDS = ["id", "tool", "args", "after", "retry", "ready", "approval", "delays", "timeout", "limits", "needs"]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "any", "${a}", "${", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
    max_leaves=8,
)
parts = st.dictionaries(st.sampled_from(FIELDS), values, max_size=3)


@given(parts, st.lists(parts.map(lambda part: {"id": "a", "tool": "any", **part}), max_size=2))
def test_any_data_is_refused_or_becomes_a_plan_that_fits_the_schema(heading, nodes):
    try:
        plan = check_plan({**heading, "nodes": nodes}, TOOLS)
    except PlanError as error:
        plan, said = None, str(error)
    if plan is None:
        assert "\n- " in said
    else:
        jsonschema.Draft202012Validator(plan_schema()).validate(plan)
        assert check_plan(plan, TOOLS) == plan


@given(st.lists(st.sets(st.integers(0, 7)), min_size=1, max_size=8), st.randoms())
def test_a_dag_has_exactly_the_edges_of_its_plan_in_any_order(parents, random):
    wanted = sorted([f"n{p}", f"n{i}"] for i, before in enumerate(parents) for p in before if p < i)
    nodes = [
        {
            "id": f"n{i}",
            "tool": "any",
            "args": {p: f"x ${{{p}.y}}" for p, child in wanted if child == f"n{i}"},
        }
        for i in range(len(parents))
    ]
    random.shuffle(nodes)
    assert edges(load_plan({"id": "p", "nodes": nodes}, TOOLS)) == wanted


def test_the_published_schema_is_the_current_one():
    assert json.loads((Path(__file__).parents[2] / "docs" / "plan.schema.json").read_text()) == plan_schema()


def test_the_schema_holds_a_model_to_the_authors_names():
    schema = plan_schema(TOOLS, **NAMES)
    fits = jsonschema.Draft202012Validator(schema).is_valid
    node = {"id": "a", "tool": "any", "ready": "any", "needs": ["payments"], "escalation": "finance"}
    assert fits({"nodes": [node]})
    for field, wrong in {"tool": "x", "ready": "x", "needs": ["x"], "escalation": "x", "x": 1}.items():
        assert not fits({"nodes": [{**node, field: wrong}]})
    assert "fetch_order(order_id, verbose?): Look an order up." in json.dumps(schema)


def test_a_dag_is_serialized_the_same_at_each_parse():
    from airflow.serialization.serialized_objects import DagSerialization

    def parse():
        tools = {"any": lambda **arguments: None}
        dag = load_plan({"id": "p", "nodes": [{"id": "a", "tool": "any"}]}, tools)
        with dag:
            run_plan(dag.get_task("a").output, tools, replan=lambda setback: None, retry=Retry())
        return dag

    first, second = parse(), parse()
    assert DagSerialization.to_dict(first) == DagSerialization.to_dict(second)


def stubs(record):
    return {node["tool"]: anything for node in record["plan"]["nodes"]}


@needs_real_plans
def test_the_sound_real_plans_load_with_exactly_their_edges():
    assert len(real_plans.SOUND) == 209
    for record in real_plans.SOUND:
        assert edges(load_plan(record["plan"], stubs(record))) == sorted(record["edges"])


@needs_real_plans
def test_the_broken_real_plans_are_refused_for_their_faults():
    broken = [record for record in real_plans.RECORDS if record["faults"]]
    assert len(broken) == 6
    for record in broken:
        assert {fault.code for fault in faults(record["plan"], stubs(record))} == set(record["faults"])
