"""The package as users get it. Only its dependencies are borrowed from the tests' own environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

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


def install(source, folder):
    """Returns the Python and the site-packages of a new environment."""
    python = folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(find_uv_bin(), "pip", "install", "--python", python, "--no-deps", source(folder / "source"))
    return python, next(folder.glob("venv/lib/*/site-packages"))


def test_a_git_url_installs_every_file(tmp_path):
    def files(root):
        found = (path for path in (root / "airflow_blocked").rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(root) for path in found if path.is_file()}

    assert files(install(git_url, tmp_path)[1]) == files(ROOT)


def test_an_installed_wheel_blocks_and_resumes(tmp_path):
    (python, site), home = install(wheel, tmp_path), tmp_path / "home"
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
