import json
import runpy

import pytest

from airflow_blocked import PlanError, check_plan, load_plan

# One process imports Airflow for all of these.
pytestmark = pytest.mark.xdist_group("plans")

TOOLS = {"echo": lambda **arguments: arguments}
PLAN = {"nodes": [{"id": "a", "tool": "echo", "args": {"city": "Zürich"}}, {"id": "b", "tool": "echo"}]}
JSON = json.dumps(PLAN, indent="\t", ensure_ascii=False)
YAML = "nodes:\n  - id: a\n    tool: echo\n    args: {city: Zürich}\n  - {id: b, tool: echo}\n"


def with_args(text):
    return f"nodes:\n- id: a\n  tool: echo\n  args:\n    {text}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), [("trip.json", JSON), ("trip.JSON", JSON), ("trip.yml", YAML)])
def test_files_load_as_people_save_them(tmp_path, name, text, newline, encoding):
    (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    dag = load_plan(tmp_path / name, TOOLS)
    assert (dag.dag_id, dag.task_ids) == ("trip", ["a", "b"])
    assert dag.get_task("a").planned.node.args == {"city": "Zürich"}


def test_a_relative_path_is_beside_the_calling_file(tmp_path):
    (tmp_path / "trip.yaml").write_text(YAML)
    (tmp_path / "dag.py").write_text("dag = load_plan('trip.yaml', tools)")
    assert (
        runpy.run_path(tmp_path / "dag.py", {"load_plan": load_plan, "tools": TOOLS})["dag"].dag_id == "trip"
    )


@pytest.mark.parametrize("text", [JSON, YAML, f"```json\n{JSON}\n```\n"], ids=["json", "yaml", "fenced"])
def test_a_models_reply_is_read_as_text(text):
    assert check_plan(text, TOOLS) == PLAN


def test_yaml_guesses_no_more_than_json():
    text = "{country: NO, at: 10:30, zip: 01234, day: 2030-01-02, 7: 1e3, on: true, none: ~}"
    assert check_plan(with_args(text), TOOLS)["nodes"][0]["args"] == {
        "country": "NO",
        "at": "10:30",
        "zip": "01234",
        "day": "2030-01-02",
        "7": 1000.0,
        "on": True,
        "none": None,
    }


def test_yaml_may_share_settings():
    text = "nodes:\n- &first {id: a, tool: echo, timeout: 1h}\n- {<<: *first, id: b}"
    assert check_plan(text, TOOLS)["nodes"][1] == {"id": "b", "tool": "echo", "timeout": "1h"}


def doubling(shape):
    levels = (f"k{n + 1}: &k{n + 1} {shape.replace('@', f'*k{n}')}" for n in range(60))
    return "\n".join(["k0: &k0 {a: 1}", *levels])


def holding_itself():
    plan = {}
    plan["nodes"] = [plan]
    return plan


BAD = {
    "key twice in JSON": (
        '{"nodes": [{"id": "a", "tool": "echo", "tool": "echo"}]}',
        "node a: The key 'tool'",
    ),
    "key twice in YAML": (with_args("x: 1\n    x: 2"), "node a: args: The key 'x' is given twice"),
    "trailing comma": ('{"nodes": [],\n}', "not valid JSON.*line"),
    "bare reference": (with_args("{x: ${a}}"), "line 5.*needs quotes"),
    "tab indent": ("nodes:\n\t- id: a", r"line 2, '\\t- id: a'"),
    "python tag": (with_args("x: !!python/name:os.getcwd"), "takes no tags"),
    "two documents": (f"{YAML}---\n{YAML}", "single document"),
    "empty": ("", "A plan is a mapping"),
    "NUL": ('{"nodes": [{"id": "a", "tool": "echo", "args": {"x": "\\u0000"}}]}', "NUL"),
    "long number": ('{"nodes": ' + "9" * 5000 + "}", "not valid JSON|64 bits"),
    "bytes": (with_args("x: " + "x" * 5_000_000), "limit of 4,194,304 bytes"),
    "nodes": ({"nodes": [{}] * 10_001}, "limit is 10,000"),
    "deep JSON": ('{"a":' * 100_000, "nested more than 32"),
    "deep YAML": ("a: " + "[" * 100_000, "nested more than 32|nesting depth"),
    "a mapping in itself": (holding_itself(), "nested more than 32"),
    "an alias in itself": ("a: &a [*a]", "names no anchor"),
    "doubling aliases": (doubling("[@, @]"), "aliases add more"),
    "doubling merges": (doubling("{<<: [@, @]}"), "aliases add more"),
    "aliases of long text": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "limit of 4,194,304 bytes"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused_with_its_cause(case):
    plan, said = BAD[case]
    with pytest.raises(PlanError, match=said):
        check_plan(plan, TOOLS)
