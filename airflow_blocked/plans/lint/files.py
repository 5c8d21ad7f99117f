"""Linting files and folders."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from pydantic import BaseModel

from airflow_blocked.operators.policy import new_node
from airflow_blocked.plans import checking, reading
from airflow_blocked.plans.faults import Code, Fault, PlanError
from airflow_blocked.plans.lint import dags, timing
from airflow_blocked.plans.node_operator import PlanNodeOperator
from airflow_blocked.plans.toolbox import Toolbox
from airflow_blocked.provider import parsing
from airflow_blocked.runtime.node import NodeSettings

PLAN_SUFFIXES = (".json", ".yaml", ".yml")
#: In a folder, this tells a plan from the other JSON and YAML there.
_PLAN_KEYS = (re.compile(rb"""\bnodes["']?\s*:"""), re.compile(rb"""\btool["']?\s*:\s*[^\s{]"""))


class Finding(BaseModel):
    file: str
    dag_id: str | None
    node: str | None
    code: Code
    message: str


def files_in(path: Path) -> list[Path]:
    """Of a folder, the plans and the files that Airflow would parse."""
    if not path.is_dir():
        return [path]
    data = (each for each in path.rglob("*") if each.suffix.lower() in PLAN_SUFFIXES and each.is_file())
    visible = (
        each for each in data if not any(part.startswith(".") for part in each.relative_to(path).parts)
    )
    return sorted([*filter(_looks_like_a_plan, visible), *parsing.dag_files(path)])


def _looks_like_a_plan(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(reading.MAX_BYTES)
    return all(key.search(start) for key in _PLAN_KEYS)


def lint(path: Path, root: Path, toolbox: Toolbox | None) -> list[Finding]:
    """``root`` is the folder that a Dag file imports from."""
    now = datetime.now(timezone.utc)
    if path.suffix.lower() in (".py", ".zip"):
        found = list(_of_dag_file(path, root, now))
    else:
        found = [(None, fault) for fault in _of_plan_file(path, toolbox, now)]
    return [
        Finding(file=str(path), dag_id=dag_id, node=fault.node, code=fault.code, message=fault.message)
        for dag_id, fault in dict.fromkeys(found)
    ]


def _of_plan_file(path: Path, toolbox: Toolbox | None, now: datetime) -> Iterator[Fault]:
    try:
        plan, faults = checking.examine(reading.read_file(path), toolbox)
    except PlanError as error:
        yield from error.faults
        return
    yield from faults
    author, asks = (
        new_node({}, PlanNodeOperator, NodeSettings(), retries_given=False, adopted=False),
        plan.heading.asks(),
    )
    for node in plan.nodes:
        yield from timing.of_plan_node(author, node, asks, now)


def _of_dag_file(path: Path, root: Path, now: datetime) -> Iterator[tuple[str | None, Fault]]:
    parsed, errors = parsing.parse(path, root)
    for error in errors:
        is_cycle = "AirflowDagCycleException" in error
        yield None, Fault("cycle" if is_cycle else "import_error", None, error.strip())
    for dag in parsed:
        yield from ((dag.dag_id, fault) for fault in dags.faults_of(dag, now))
