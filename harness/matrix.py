"""``make matrix``: the tests that are marked ``everywhere``, on each platform."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from uv import find_uv_bin

from harness.platforms import PLATFORMS

ROOT = Path(__file__).parent.parent
#: They pin what we assume of Airflow, and need no scheduler.
FOR_EACH_VERSION = ("tests/contract", "tests/authoring", "tests/simulation", "tests/dagtest/test_loops.py")


def _uv(*arguments: str | Path) -> None:
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, cwd=ROOT)


def install(python: str, airflow: str) -> Path:
    """An environment with these versions. Returns its Python."""
    venv = ROOT / ".matrix" / f"{python}-{airflow}"
    _uv("venv", "--allow-existing", "--python", python, venv)
    (pin := venv / "override.txt").write_text(f"apache-airflow=={airflow}\n")
    _uv("pip", "install", "--python", venv, "--editable", ".", "--group", "dev", "--override", pin)
    return venv / "bin" / "python"


def passes(name: str, marks: str) -> bool:
    platform = PLATFORMS[name]
    python = install(*platform.versions) if platform.versions else sys.executable
    pytest = [python, "-m", "pytest", "-q", "--dist", "loadgroup"]
    selections = [["-n", "8", "-m", marks, "tests/live"]]
    if platform.versions:
        selections.append(["-n", "2", *FOR_EACH_VERSION])
    if platform.base == "mysql":
        _uv("pip", "install", "--python", python, "--group", "mysql")
        selections.append(["tests/contract/test_migrations.py"])
    env = {**os.environ, "TEST_PLATFORM": name}
    return {subprocess.run([*pytest, *each], env=env, cwd=ROOT).returncode for each in selections} == {0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="PLATFORM", help=f"of {', '.join(PLATFORMS)}; default: all"
    )
    parser.add_argument("-m", dest="marks", default="everywhere", help="pytest's choice of marks")
    args = parser.parse_args()
    if unknown := set(args.names) - PLATFORMS.keys():
        parser.error(f"There is no platform {min(unknown)!r}. Choose from: {', '.join(PLATFORMS)}.")

    results = {}
    for name in args.names or PLATFORMS:
        print(f"\n{name}", flush=True)
        start = time.monotonic()
        results[name] = passes(name, args.marks), time.monotonic() - start
    for name, (passed, seconds) in results.items():
        print(f"{name:14}{'passed' if passed else 'FAILED'} in {seconds:.0f} s")
    sys.exit(not all(passed for passed, _ in results.values()))


if __name__ == "__main__":
    main()
