"""The package as users get it. Only its dependencies are borrowed from the tests' own environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from harness.stack import environment

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def wheel(folder):
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    shutil.copytree(ROOT / "airflow_blocked", folder / "airflow_blocked")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), (*author, "commit", "-m", "Release")):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_blocks_and_resumes(tmp_path, source):
    venv, home = tmp_path / "venv", tmp_path / "home"
    python = venv / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(find_uv_bin(), "pip", "install", "--python", python, "--no-deps", source(tmp_path / "source"))
    site = next(venv.glob("lib/*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "airflow_blocked" not in entry.name:
            (site / entry.name).symlink_to(entry)
    (home / "dags").mkdir(parents=True)
    shutil.copy(ROOT / "dags" / "first_block.py", home / "dags")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHON"))}
    outside = {"env": {**env, **environment(home, home / "dags")}, "cwd": home}

    run(python, "-m", "airflow", "db", "migrate", **outside)
    output = run(python, "-m", "airflow", "dags", "test", "first_block", **outside)

    assert "on missing_input: The report is still being made. Owner: reporting." in output
    assert "Today: 42 orders" in output
    assert str(site) in run(
        python, "-c", "import airflow_blocked; print(airflow_blocked.__file__)", **outside
    )
    assert (site / "airflow_blocked" / "py.typed").exists()
