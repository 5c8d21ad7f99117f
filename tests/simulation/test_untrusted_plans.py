import pytest
from airflow.sdk import DAG, serde, task

from airflow_blocked import run_plan

AN_OBJECT = {"__type": "airflow.sdk.definitions.asset.Asset", "__var": {"name": "from the model"}}


def echo(value=None):
    return value


def fetch():
    return {"page": AN_OBJECT}


@pytest.mark.parametrize(
    "nodes",
    [
        [{"id": "a", "tool": "echo", "args": {"value": AN_OBJECT}}],
        [{"id": "a", "tool": "fetch"}, {"id": "b", "tool": "echo", "args": {"value": "${a}"}}],
    ],
    ids=["plan", "result"],
)
def test_xcom_imports_no_class_that_a_plan_or_a_result_names(simulate, monkeypatch, nodes):
    imported, real = [], serde.import_string
    monkeypatch.setattr(serde, "import_string", lambda name: imported.append(name) or real(name))
    with DAG("agent") as dag:
        run_plan(task(lambda: {"nodes": nodes}, task_id="planner")(), [echo, fetch])
    run = simulate(dag)
    assert run.state == "failed"
    assert any("'__var'" in note for note in run.notes.values())
    assert AN_OBJECT["__type"] not in imported
