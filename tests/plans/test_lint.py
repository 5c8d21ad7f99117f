import json
import sys
from pathlib import Path
from textwrap import dedent

import pytest

# One process imports Airflow for all of these.
pytestmark = pytest.mark.xdist_group("plans")

ROOT = Path(__file__).parents[2]
HEAD = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task
from airflow_blocked import GateOperator, Plan, Retry, load_plan, run_plan
def noop(): pass
"""


@pytest.fixture
def lint(capsys, monkeypatch):
    from airflow.cli.cli_parser import get_parser

    monkeypatch.setattr("sys.path", list(sys.path))

    def run(*arguments):
        args, code = get_parser().parse_args(["blocked", "lint", *map(str, arguments)]), 0
        try:
            args.func(args)
        except SystemExit as stop:
            code = stop.code
        return code, capsys.readouterr().out

    return run


@pytest.fixture
def found(lint):
    def run(*arguments):
        code, printed = lint(*arguments, "-o", "json")
        findings = json.loads(printed)
        assert code == bool(findings)
        return {(each["node"], each["code"]) for each in findings}

    return run


def dag_file(folder, source):
    (folder / "a_dag.py").write_text(HEAD + dedent(source))
    return folder / "a_dag.py"


def test_the_examples_have_no_fault(lint):
    code, printed = lint(ROOT / "dags")
    assert (code, printed[:9]) == (0, "No faults")


def test_a_plan_file(tmp_path, found):
    (tmp_path / "kit.py").write_text("TOOLS = {'go': lambda to: to}")
    (tmp_path / "other.yaml").write_text("services: {}")
    (tmp_path / "plan.yaml").write_text(
        dedent("""
        timeout: 10m
        nodes:
          - {id: fine, tool: go, args: {to: 1}}
          - {id: loop, tool: go, args: {to: "${loop}"}}
          - {id: slow, tool: go, args: {to: 1}, retry: {attempts: 3, delays: 5m}}
          - {id: late, tool: go, args: {to: 1}, deadline: 2020-01-01T00:00:00Z}
          - {id: typo, tool: og, after: [fin]}
        """)
    )
    without_tools = {
        ("loop", "cycle"),
        ("slow", "retries_outlast_timeout"),
        ("late", "endless_wait"),
        ("typo", "unknown_node"),
    }
    assert found(tmp_path) == without_tools
    assert found(tmp_path, "--tools", f"{tmp_path}/kit.py:TOOLS") == {
        *without_tools,
        ("typo", "unknown_tool"),
    }


def test_reads_of_tasks_that_are_not_upstream(tmp_path, found):
    source = """
    SOURCE = "source"
    with DAG("reads"):
        def named(ti):
            ti.xcom_pull(task_ids=[SOURCE])
        def elsewhere(ti):
            ti.xcom_pull("source", dag_id="other"), ti.xcom_pull("source", include_prior_dates=True)
        def misspelt(ti):
            ti.xcom_pull("sorce")
        source = BashOperator(task_id="source", bash_command="true")
        source >> BashOperator(task_id="between", bash_command="true") >> task(named, task_id="sound")()
        task(named)(), task(elsewhere)(), task(misspelt)()
        task(named, task_id="mapped").expand_kwargs([{}])
        BashOperator(task_id="templated", bash_command="echo {{ ti.xcom_pull(task_ids='source') }}")
        task.blockable(noop, task_id="polls", ready=lambda ti: ti.xcom_pull("source"))()
    """
    assert found(dag_file(tmp_path, source)) == {
        *((name, "dependency_inversion") for name in ("named", "mapped", "templated")),
        ("misspelt", "unknown_node"),
    }


def test_waits_that_nothing_ends_and_retries_that_cannot_be_made(tmp_path, found):
    source = """
    def forgets_to_return():
        1 + 1 == 2
    with DAG("waits") as dag:
        last = BashOperator(task_id="last", bash_command="true")
        GateOperator(task_id="on_a_child", until=lambda ti: ti.xcom_pull("last")) >> last
        GateOperator(task_id="never", until=forgets_to_return)
        GateOperator(task_id="too_long", until="2h")
        GateOperator(task_id="short", until="1m", total_timeout="2m")
        ExternalTaskSensor(task_id="sensor", external_dag_id="waits", external_task_id="last") >> last
        task.blockable(noop, task_id="slow", retry=Retry(delays="1m"), total_timeout="90s")()
        BashOperator(task_id="adopted", bash_command="true", retries=20)
        run_plan({"nodes": [{"id": "node", "tool": "noop", "retry": {"delays": "1h"}}]}, [noop])
    Plan(timeout="1h").apply(dag)
    """
    assert found(dag_file(tmp_path, source)) == {
        *((name, "endless_wait") for name in ("on_a_child", "never", "too_long", "sensor")),
        *((name, "retries_outlast_timeout") for name in ("slow", "adopted", "node")),
    }


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("with DAG('d'):\n    (a := task(noop)()) >> task(noop)() >> a", "[cycle]"),
        ("load_plan({'id': 'd', 'nodes': [{'id': 'a', 'tool': 'nop'}]}, [noop])", "Did you mean 'noop'?"),
    ],
)
def test_a_dag_that_does_not_parse(tmp_path, lint, source, said):
    code, printed = lint(dag_file(tmp_path, source))
    assert code == 1
    assert said in printed


def test_nothing_to_check_is_no_success(tmp_path, lint):
    assert [
        lint(tmp_path)[0],
        lint(tmp_path / "missing.yaml")[0],
        lint(ROOT / "dags", "--tools", "no:X")[0],
    ] == [2] * 3
