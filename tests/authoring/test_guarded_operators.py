"""Outside a running task, a guarded operator is an operator like any other."""

import copy
import os
import pickle
import subprocess
import sys

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, BaseOperator, task

from airflow_blocked import (
    BlockablePythonOperator,
    Blocked,
    Dependency,
    GateOperator,
    HttpHealthTrigger,
    Plan,
    Retry,
    blockable,
    wait_for,
)
from airflow_blocked.operators.policy import policy_of

SETTINGS = {"retry": Retry(attempts=7), "needs": Dependency("crm", probe=HttpHealthTrigger("crm"))}


def adopted():
    with DAG("adopted") as dag:
        operator = PythonOperator(task_id="t", python_callable=os.getcwd, retries=6)
    Plan().apply(dag)
    return operator


@pytest.mark.parametrize(
    "clone",
    [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))],
    ids=["copy", "deep", "pickle"],
)
@pytest.mark.parametrize(
    "build",
    [
        lambda: blockable(PythonOperator)(task_id="t", python_callable=os.getcwd, **SETTINGS),
        lambda: BlockablePythonOperator(task_id="t", python_callable=os.getcwd, **SETTINGS),
        lambda: GateOperator(task_id="t", until="1h", **SETTINGS),
        adopted,
    ],
    ids=["any", "python", "gate", "adopted"],
)
def test_a_copy_is_guarded_too(build, clone):
    operator = build()
    twin = clone(operator)
    assert twin is not operator
    assert (type(twin), twin.task_id, twin.retries) == (type(operator), "t", operator.retries)
    assert policy_of(twin).node.attempts == 7


def test_a_guarded_class_is_made_once_and_keeps_its_name():
    guarded = blockable(BashOperator)
    assert guarded is blockable(BashOperator) is blockable(guarded)
    assert issubclass(guarded, BashOperator)
    assert guarded(task_id="t", bash_command="true").task_type == "BashOperator"


@blockable
class Greet(BaseOperator):
    def execute(self, context):
        if not context:
            raise Blocked("missing_input", "Nobody is there.")
        return f"Hello, {context['name']}"


def test_execute_in_a_unit_test_is_a_plain_call():
    operator = Greet(task_id="greet", needs="crm")
    assert operator.execute({"name": "Ada"}) == operator.execute(context={"name": "Ada"}) == "Hello, Ada"
    with pytest.raises(Blocked, match="Nobody is there"):
        operator.execute({})


def test_the_function_of_a_task_is_a_plain_call():
    assert task.blockable(lambda number: number + 1, needs="crm").function(1) == 2


def test_a_wait_outside_a_guarded_task_says_where_it_works():
    with pytest.raises(RuntimeError, match=r"Use @task\.blockable"):
        wait_for("go")


SERIALIZE = """
import json
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task
from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
from airflow_blocked import *

settings = {
    "needs": Dependency("crm", probe=HttpHealthTrigger("crm")),
    "ready": lambda: True,
    "retry": Retry(),
    "escalation": Escalation("ops", "1h", notify=lambda event: None),
}
for name, defaults, given in (("given", {}, settings), ("defaults", settings, {})):
    with DAG(name, default_args={"on_failure_callback": print, **defaults}) as dag:
        BashOperator(task_id="adopted", bash_command="true")
        BashOperator.partial(task_id="adopted_mapped").expand(bash_command=["true"])
        blockable(BashOperator)(task_id="classic", bash_command="true", **given)
        blockable(BashOperator).partial(task_id="mapped", **given).expand(bash_command=["true"])
        task.blockable(lambda n: n, task_id="function", **given)(1)
        task.blockable(lambda n: n, task_id="function_mapped", **given).expand(n=[1])
        GateOperator(task_id="gate", until=lambda: True)
    data = DagSerialization.to_dict(Plan(timeout="1h").apply(dag))
    types = {each.task_id: each.task_type for each in DagSerialization.from_dict(data).tasks}
    assert {types[id] for id in ("adopted", "adopted_mapped", "classic", "mapped")} == {"BashOperator"}, types
    print("Dag", LazyDeserializedDAG(data=data).hash, json.dumps(data, sort_keys=True))
"""


def test_a_dag_serializes_the_same_at_every_parse_and_keeps_its_task_types(tmp_path):
    (path := tmp_path / "dag.py").write_text(SERIALIZE)

    def parse(seed):
        env = {**os.environ, "PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, path], env=env, text=True)
        return [line.split(", ") for line in printed.splitlines() if line.startswith("Dag ")]

    first = parse("1")
    assert len(first) == 2
    assert first == parse("2")
