"""``airflow blocked lint``. It runs the author's Dag files, and needs no database."""

from __future__ import annotations

import pkgutil
import runpy
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from airflow.configuration import conf
from airflow.utils.cli import suppress_logs_and_warning

from airflow_blocked.cli import output
from airflow_blocked.core.text import one_line, plural
from airflow_blocked.plans.lint import files
from airflow_blocked.plans.lint.files import Finding
from airflow_blocked.plans.toolbox import Toolbox


def _misuse(text: str) -> NoReturn:
    print(one_line(text), file=sys.stderr)
    raise SystemExit(2)


def _named(option: str, name: str) -> Any:
    """``package.module:NAME`` or ``path/to/file.py:NAME``"""
    where, _, attribute = name.rpartition(":")
    try:
        if not where.endswith(".py"):
            return pkgutil.resolve_name(name)
        sys.path.append(str(Path(where).absolute().parent))
        return runpy.run_path(where)[attribute]
    except Exception as error:
        _misuse(f"{option} {name}: {type(error).__name__}: {error}. Give MODULE:NAME or FILE.py:NAME.")


def _toolbox(args: Namespace) -> Toolbox | None:
    given = {name: getattr(args, name) for name in ("tools", "dependencies", "escalations")}
    if not args.tools:
        return _misuse("--dependencies and --escalations go with --tools.") if any(given.values()) else None
    try:
        return Toolbox(**{option: _named(f"--{option}", name) for option, name in given.items() if name})
    except (TypeError, ValueError) as error:
        _misuse(str(error))


def _print(finding: Finding) -> None:
    where = ": ".join(filter(None, (finding.file, finding.dag_id, finding.node)))
    first, *rest = finding.message.splitlines() if finding.code == "import_error" else [finding.message]
    print(
        one_line(f"{where}: [{finding.code}] {first}"), *(f"    {one_line(line)}" for line in rest), sep="\n"
    )


@suppress_logs_and_warning
def lint_command(args: Namespace) -> None:
    dags_folder = Path(conf.get("core", "dags_folder")).expanduser()
    paths = [Path(each) for each in args.paths] or [dags_folder]
    if missing := [str(path) for path in paths if not path.exists()]:
        _misuse(f"There is no such file or folder: {', '.join(missing)}.")
    sys.path.extend([str(dags_folder), str(Path.cwd())])
    roots = {file: path if path.is_dir() else path.parent for path in paths for file in files.files_in(path)}
    if not roots:
        _misuse(f"There is no Dag or plan in {', '.join(map(str, paths))}.")
    with redirect_stdout(sys.stderr):  # What the author's files print is not our output.
        toolbox = _toolbox(args)
        findings = [finding for file, root in roots.items() for finding in files.lint(file, root, toolbox)]

    if args.output in ("json", "yaml"):
        output.rows(findings, args.output, empty="")
    else:
        for finding in findings:
            _print(finding)
        print(
            f"{plural(len(findings), 'fault') if findings else 'No faults'} in {plural(len(roots), 'file')}."
        )
        if not toolbox and any(file.suffix.lower() in files.PLAN_SUFFIXES for file in roots):
            print("The tools and arguments of plan files were not checked. --tools MODULE:NAME checks them.")
    if findings:
        raise SystemExit(1)
