"""The examples of docs/plans.md. A block that starts with a file's name is that file."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("dagtest")

PAGE = (Path(__file__).parents[2] / "docs" / "plans.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def folder(tester):
    for name in ("shop.py", "refund.yaml"):
        (tester.folder / name).write_text(FILES[name])
    yield tester.folder
    for name in ("shop.py", "refund.yaml"):
        (tester.folder / name).unlink()


@pytest.mark.parametrize(("name", "dag_id"), [("refund_dag.py", "refund"), ("agent_dag.py", "agent")])
def test_the_dags_run(tester, folder, name, dag_id):
    tested = tester.test(FILES[name], dag_id)
    assert tested.run.state == "success", tested.output


def test_the_session_prints_what_is_shown(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    session = doctest.DocTestParser().get_doctest(PAGE, {}, "plans.md", None, 0)
    assert doctest.DocTestRunner().run(session) == (0, 4)


def test_lint_prints_what_is_shown(tester, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    command, shown = re.search(r"\$ airflow blocked (.*)\n(.*\n)", PAGE).groups()
    words = [str(tmp_path / word) if word in FILES else word for word in shlex.split(command)]
    assert tester.airflow.cli(*words[:-1], f"{tmp_path}/shop.py:TOOLS") == shown
