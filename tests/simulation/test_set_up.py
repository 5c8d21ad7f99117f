import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"


def test_the_pages_example_passes_with_no_set_up_and_opens_no_database(tmp_path):
    example = "".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    (tmp_path / "test_example.py").write_text(example)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTEST"))}
    env.update(AIRFLOW_HOME=str(tmp_path / "home"), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "airflow_blocked"]

    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "2 passed" in done.stdout, done.stdout + done.stderr
    assert list(tmp_path.rglob("*.db")) == []


def test_the_pytest_plugin_imports_nothing_heavy():
    program = "import sys, airflow_blocked.testing.pytest_plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "airflow_blocked.testing.pytest_plugin" in loaded
    assert not loaded & {"airflow", "sqlalchemy", "pydantic", "msgspec", "time_machine"}
