"""A plan changes nothing in a healthy Dag. The Dags are those of Airflow's standard provider."""

import re
from importlib.resources import files

import pytest

pytestmark = pytest.mark.xdist_group("standard_examples")

EXAMPLES = files("airflow.providers.standard.example_dags")

# Left out: asset_sensor needs Airflow 3.4, the hitl ones need a person, and the external_task ones wait
# for a Dag that only a scheduler would run.
DAGS = [
    ("bash_decorator", "example_bash_decorator"),
    ("bash_operator", "example_bash_operator"),
    ("branch_datetime_operator", "example_branch_datetime_operator"),
    ("branch_datetime_operator", "example_branch_datetime_operator_2"),
    ("branch_datetime_operator", "example_branch_datetime_operator_3"),
    ("branch_day_of_week_operator", "example_weekday_branch_operator"),
    ("branch_operator", "example_branch_operator"),
    ("branch_operator_decorator", "example_branch_python_operator_decorator"),
    ("external_task_marker_dag", "example_external_task_marker_parent"),
    ("latest_only", "latest_only"),
    ("measurement_correction_decorator", "example_measurement_correction_decorator"),
    ("measurement_correction_operator", "example_measurement_correction_operator"),
    ("python_decorator", "example_python_decorator"),
    ("python_operator", "example_python_operator"),
    ("sensor_decorator", "example_sensor_decorator"),
    ("sensors", "example_sensors"),
    ("short_circuit_decorator", "example_short_circuit_decorator"),
    ("short_circuit_operator", "example_short_circuit_operator"),
    ("trigger_controller_dag", "example_trigger_controller_dag"),
]
# Marked as done: tasks that install a virtualenv, and a deferral whose timeout `dags test` ignores.
NOT_RUN = r".*(venv|virtualenv).*|timeout_.*_async"

# No sleeps, no chance, no wall clock and no shared file.
EDITS = {
    r"\bsleep (\d+|\{.*?\})": "sleep 0",
    r"\bsleep\((1|random_base)\)": "sleep(0)",
    r"\btimeout=[13]\b": "timeout=0",
    r"random\.choice\(": "min(",
    r"use_task_logical_date=True,": "",
    r"\b(Branch(DateTime|DayOfWeek)Operator|DayOfWeekSensor)\(": r"\1(use_task_logical_date=True,",
    r"target_time=datetime.*\.time\(\)": "target_time=datetime.time.min",
    r"target_time=\(.*\.time\(\)": "target_time=datetime.time.max",
    r"(rm -rf|touch) /tmp/temporary_file_for_testing": "true",
    r'"/tmp/temporary_file_for_testing"': "__file__",
}
TRIGGER_TARGET = """
target = DAG("example_trigger_target_dag")
"""
ADOPT = """
from airflow.sdk import DAG
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow_blocked import Plan

named = {each for each in globals().values() if isinstance(each, DAG)}
for each in named | {each for each, _ in DagContext.autoregistered_dags}:
    Plan(retry_budget=1, timeout="1h").apply(each)
"""


@pytest.mark.parametrize(("file", "dag_id"), DAGS, ids=[dag_id for _, dag_id in DAGS])
def test_ends_in_the_same_states_with_a_plan(tester, file, dag_id):
    source = (EXAMPLES / f"example_{file}.py").read_text()
    for pattern, replacement in EDITS.items():
        source = re.sub(pattern, replacement, source)
    if file == "trigger_controller_dag":
        source += TRIGGER_TARGET
    (tester.folder / "sql").mkdir(exist_ok=True)
    (tester.folder / "sql" / "sample.sql").write_text((EXAMPLES / "sql" / "sample.sql").read_text())

    def run(text):
        arguments = ("2025-01-07", "--mark-success-pattern", NOT_RUN)
        tested = tester.test(text, dag_id, *arguments, env={"AIRFLOW_CONN_FS_DEFAULT": "fs://"})
        assert tested.exit_code == 0, tested.output
        return {label: (row.state, row.try_number) for label, row in tested.run.tasks().items()}, tested.run

    stock, _ = run(source)
    planned, planned_run = run(source + ADOPT)
    assert planned == stock
    only_empty_operators = file == "external_task_marker_dag"
    assert planned_run.select("id", "blocked_plan") or only_empty_operators
