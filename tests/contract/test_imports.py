"""Every Airflow process loads the package and its plugin, each task's too."""

import json
import subprocess
import sys


def added_by(code, after=""):
    script = (
        f"import json, sys\n{after}\nbefore = set(sys.modules)\n{code}\n"
        "print(json.dumps(sorted(set(sys.modules) - before)))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1])


def outside_the_standard_library(modules):
    return [name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names]


def test_the_package_root_imports_nothing():
    assert outside_the_standard_library(added_by("import airflow_blocked")) == ["airflow_blocked"]


def test_the_plugin_and_the_provider_import_only_themselves():
    code = """
from airflow_blocked.provider import bootstrap, info, plugin
info.get_provider_info()
plugin.BlockedPlugin.validate()
assert plugin.BlockedPlugin().listeners == []
"""
    added = outside_the_standard_library(
        added_by(code, after="import multiprocessing, airflow.plugins_manager, airflow.policies")
    )
    assert [name for name in added if not name.startswith("airflow_blocked.provider")] == []


def test_a_dag_file_imports_nothing_of_the_server_or_of_error_handling():
    code = "from airflow_blocked import *\nimport airflow_blocked.operators.decorator"
    added = added_by(code, after="import airflow.sdk, airflow.providers.standard.decorators.python")
    heavy = (
        "airflow_blocked.ledger",
        "airflow_blocked.classify",
        "alembic",
        "fastapi",
        "requests",
        "aiohttp",
    )
    assert "airflow_blocked.operators.guard" in added
    assert [name for name in added if name.startswith(heavy)] == []
