import json
import sys
from pathlib import Path
from textwrap import dedent, indent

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


KEYS = """
import datetime as dt, hashlib, os, random, secrets, time, uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from uuid import uuid4 as fresh
import pendulum, requests
from airflow.sdk import BaseOperator, timezone
from airflow_blocked import effect, step

@effect(key="{ref}")
def pay(ref, note=None): pass
@effect(key=lambda ref: f"r{ref}", undo=lambda ref: None)
def refund(note, ref): pass
@effect(key=lambda: fresh())
def always(): pass
@effect(key="{order[id]}")
def ship(order): pass
@effect(key=lambda order: order.id)
def pack(order): pass
@step
def remembered(seed=None): return fresh()
@dataclass
class Order:
    id: object
    at: object
class Shop:
    @effect(key="{ref}")
    def pay(self, ref): pass
def new_ref(): return f"r{time.time_ns()}"
def settle(ref, note=None): pay(ref, note)
def uuid4(): return "only its spelling"
def recurse(n): return recurse(n - 1) if n else 0
"""
UNSTABLE = [
    "always()",
    "pay(fresh().hex)",
    "ref = f'{dt.datetime.now()}'; pay(ref)",
    "pay(note=1, ref=str(dt.date.today()))",
    "refund(1, pendulum.now().isoformat())",
    "pay(timezone.utcnow())",
    "pay(time.strftime('%H'))",
    "pay('-'.join(['a', secrets.token_hex()]))",
    "pay(hashlib.sha256(os.urandom(8)).hexdigest())",
    "pay(random.randint(1, 9))",
    "rng = random.Random(); pay(rng.random())",
    "pay(uuid.uuid5(uuid.NAMESPACE_DNS, str(time.time())))",
    "from uuid import uuid1 as one; pay(one())",
    "import time as t; ref = 'a'; ref += str(t.time()); pay(ref)",
    "settle(new_ref())",
    "ref, note = fresh(), 1; pay(ref, note)",
    "ref = fresh()\nif not ti: ref = 1\npay(ref)",
    "for ref in [fresh() for _ in 'ab']: pay(ref)",
    "for _, ref in zip(ti, list([fresh()])): pay(ref)",
    "ship({'id': fresh()})",
    "order = {}; order['id'] = fresh(); ship(order)",
    "pack(Order(fresh(), 1))",
    "Shop().pay(fresh())",
    "ThreadPoolExecutor().submit(pay, fresh())",
    "def inner(): pay(ref)\nref = fresh(); inner()",
    "@effect(key='{ref}')\ndef local(ref): pass\nlocal(fresh())",
    "from shop_effects import charge; charge(fresh())",
]
STABLE = [
    "pay(remembered())",
    "pay(remembered(time.time()).hex)",
    "@step\ndef local(): return fresh()\npay(local())",
    "pay(step(new_ref)())",
    "pay(1, fresh()); refund(time.time(), 1); settle(1, new_ref())",
    "pay(pay(1, fresh()))",
    "pay(uuid.uuid5(uuid.NAMESPACE_DNS, 'a'))",
    "pay(random.Random(7).random())",
    "random.seed(7); pay(random.random())",
    "pay(uuid4())",
    "time = ti; pay(time.time())",
    "pay(time.strftime('%H', time.gmtime(0))); pay(dt.datetime(2030, 1, 1))",
    "ref = fresh(); ref = 1; pay(ref)",
    "ref, note = 1, fresh(); pay(ref, note)",
    "ship({'id': 1, 'at': time.time()}); pack(Order(1, at=time.time()))",
    "for order in [{'id': 1, 'at': time.time()}]: pay(order.get('id'))",
    "for n, order in enumerate(sorted([ti | {'at': time.time()}])): ship(order), pay(n)",
    "for ref in requests.get('u', params={'t': time.time()}).json(): pay(ref)",
    "import absent; pay(absent.ref(recurse(3)), *ti, **ti)",
]


def test_keys_that_come_from_a_clock_or_a_random_number(tmp_path, found):
    (tmp_path / "shop_effects.py").write_text(
        "from airflow_blocked import effect\n@effect(key='{ref}')\ndef charge(ref): pass"
    )
    source = KEYS + "with DAG('keys'):\n"
    for number, body in enumerate(UNSTABLE + STABLE):
        source += f"    def t{number}(ti):\n{indent(body, ' ' * 8)}\n    task.blockable(t{number})()\n"
    findings = found(dag_file(tmp_path, source))
    assert {code for _, code in findings} == {"unstable_key"}
    assert {(UNSTABLE + STABLE)[int(node[1:])] for node, _ in findings} == set(UNSTABLE)


def test_an_unstable_key_in_an_operator_or_a_tool_is_explained(tmp_path, lint):
    source = """
    class Payer(BaseOperator):
        def execute(self, context): pay(self.ref())
        def ref(self): return fresh()
    with DAG("operator"):
        Payer(task_id="payer")
    planned = load_plan({"id": "planned", "nodes": [{"id": "node", "tool": "always"}]}, [always])
    """
    code, printed = lint(dag_file(tmp_path, KEYS + dedent(source)), "-o", "json")
    said = {each["node"]: each["message"] for each in json.loads(printed)}
    assert (code, set(said)) == (1, {"payer", "node"})
    assert "effect pay comes from uuid.uuid4()" in said["payer"]
    assert "@step" in said["payer"]
