import json
import os
from pathlib import Path

from harness.stack import Stack, environment
from harness.template import copy_migrated


def doctor(home, **settings):
    done = Stack(environment(home, home / "dags")).airflow(
        "blocked", "doctor", "-o", "json", check=False, **settings
    )
    assert done.returncode == 1, done.stderr
    return {each["check"]: each["fix"] for each in json.loads(done.stdout.splitlines()[-1])}


def test_doctor_names_the_fix_for_missing_tables_and_a_foreign_backend(tmp_path):
    fixes = doctor(tmp_path, AIRFLOW__STATE_STORE__BACKEND="airflow._shared.state.BaseStoreBackend")
    assert fixes["migration"] == "Run `airflow db migrate`."
    assert "LedgerCommands first among its bases" in fixes["backend"]


def test_doctor_names_the_fix_for_each_part_that_does_not_run(tmp_path):
    copy_migrated(Path(os.environ["AIRFLOW_HOME"]), tmp_path)
    fixes = doctor(
        tmp_path, AIRFLOW__BLOCKED__LISTENER="False", AIRFLOW__BLOCKED__FALLBACK_NOTIFIER="no.such"
    )
    assert (fixes["migration"], fixes["backend"], fixes["plugin"]) == (None, None, None)
    assert "airflow api-server" in fixes["watchdog"]
    assert "airflow scheduler" in fixes["scheduler"]
    assert "airflow triggerer" in fixes["triggerer"]
    assert "[blocked] listener" in fixes["listener"]
    assert "[blocked] fallback_notifier" in fixes["fallback"]
