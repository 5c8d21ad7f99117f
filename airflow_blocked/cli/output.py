"""Printing. Users' text stays text: no markup is read in it, and no control character gets through."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import yaml
from airflow.cli.simple_table import AirflowConsole, SimpleTable
from pydantic import BaseModel
from rich.text import Text
from tabulate import tabulate

from airflow_blocked.core.text import moment, one_line, span, storable, task_label
from airflow_blocked.ledger.queries import BlockRow, CauseRow, DependencyRow, TimeLost, Window

#: The columns of ``list`` that a narrow terminal does without, in the order in which they go.
_OPTIONAL = ("run_id", "sla", "goes_on_when", "next_check", "for", "message", "cause")
#: What a column of wrapped text needs.
_PROSE = 30


def _width() -> int:
    return shutil.get_terminal_size((1000, 50)).columns  # A pipe gets whole lines.


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return moment(value)
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, Mapping):
        return " ".join(f"{one_line(str(key))}={_cell(item)}" for key, item in value.items())
    return "" if value is None else one_line(str(value))


def _print_data(data: Any, output: str) -> None:
    print(json.dumps(data) if output == "json" else yaml.safe_dump(data, sort_keys=False).rstrip())


def _print_table(data: Sequence[Mapping[str, Any]], output: str) -> None:
    used = [name for name in data[0] if output == "plain" or any(row[name] is not None for row in data)]
    cells = [[_cell(row[name]) for name in used] for row in data]
    if output == "plain":
        print(tabulate(cells, headers=used, tablefmt="plain", disable_numparse=True))
        return
    table = SimpleTable(show_header=True)
    for name in used:
        table.add_column(name, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console = AirflowConsole(file=sys.stdout)
    console.width = _width()
    console.print(table)


def rows(models: Sequence[BaseModel], output: str, *, empty: str) -> None:
    if output in ("json", "yaml"):
        _print_data([model.model_dump(mode="json") for model in models], output)
    elif models:
        _print_table([model.model_dump() for model in models], output)
    else:
        print(empty)


def _from_now(at: datetime | None, now: datetime, past: str) -> str | None:
    if at is None:
        return None
    return f"in {span(at - now)}" if at > now else past


def _next_check(row: BlockRow | CauseRow | DependencyRow, now: datetime) -> str | None:
    at = _from_now(row.next_check_at, now, "now")
    if row.watched:
        return f"watching; fallback {at}" if at else "watching"
    return at


def blocked_tasks(blocked: Sequence[BlockRow], output: str, now: datetime) -> None:
    """The table is cut down to what fits a terminal. The other formats have every field."""
    if output != "table" or not blocked:
        rows(blocked, output, empty="Nothing is blocked.")
        return
    brief = [
        {
            "id": row.id,
            "cause": row.cause,
            "dag_id": row.dag_id,
            "run_id": row.run_id,
            "task": task_label(row.task_id, row.map_index),
            "reason": row.reason,
            "message": "(as above)" if above and above.message == row.message else storable(row.message, 120),
            "owner": row.owner,
            "for": span(now - row.since),
            "sla": _from_now(row.sla_at, now, "OVERDUE"),
            "next_check": _next_check(row, now),
            "goes_on_when": row.resume_condition,
        }
        for above, row in zip((None, *blocked), blocked, strict=False)
    ]
    _print_fitted(brief, _OPTIONAL)


def causes(found: Sequence[CauseRow], output: str, now: datetime) -> None:
    if output != "table" or not found:
        rows(found, output, empty="Nothing is blocked.")
        return
    brief = [
        {
            "id": row.id,
            "subject": storable(row.subject, 40),
            "reason": row.reason,
            "message": storable(row.message, 120),
            "tasks": row.waiting,
            "owner": row.owner,
            "for": span(now - row.since),
            "sla": _from_now(row.sla_at, now, "OVERDUE"),
            "next_check": _next_check(row, now),
            "goes_on_when": row.resume_condition,
        }
        for row in found
    ]
    _print_fitted(brief, ("goes_on_when", "next_check", "message", "for", "sla"))


def dependencies(found: Sequence[DependencyRow], output: str, now: datetime) -> None:
    if output != "table" or not found:
        rows(found, output, empty="No task has used a dependency yet.")
        return
    exact = {"next_check_at", "watched"}
    _print_table(
        [{**row.model_dump(exclude=exact), "next_check": _next_check(row, now)} for row in found], output
    )


def time_lost(lost: TimeLost, output: str) -> None:
    if output in ("json", "yaml"):
        record(lost, output)
    elif not lost.by_reason:
        print("No task has been blocked in this period.")
    else:
        losses = [
            {
                "by": by,
                "name": loss.name,
                "time": span(timedelta(seconds=loss.seconds)),
                "blocks": loss.blocks,
            }
            for by, each in (("reason", lost.by_reason), ("dependency", lost.by_dependency))
            for loss in each
        ]
        _print_table(losses, output)


def note_more(window: Window, total: int) -> None:
    """On standard error, so that JSON stays JSON."""
    if (shown := window.offset + window.limit) < total:
        print(f"There are {total:,} in all. For the next, add --offset {shown}.", file=sys.stderr)


def _print_fitted(brief: Sequence[Mapping[str, Any]], optional: Sequence[str]) -> None:
    needs = {name: 3 + max(len(name), *(len(_cell(row[name])) for row in brief)) for name in brief[0]}
    needs.update({name: min(needs[name], _PROSE) for name in ("message", "goes_on_when")})
    for name in optional:
        if sum(needs.values()) - 3 > _width():
            del needs[name]
    _print_table([{name: row[name] for name in needs} for row in brief], "table")
    if left_out := [name for name in optional if name not in needs]:
        print(f"No room for {', '.join(left_out)}. `airflow blocked show ID` has them.")


def record(model: BaseModel, output: str) -> None:
    if output in ("json", "yaml"):
        _print_data(model.model_dump(mode="json"), output)
    else:
        _print_fields(model.model_dump(), output)


def _print_fields(fields: Mapping[str, Any], output: str, indent: str = "") -> None:
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        if value is None or value in ([], {}):
            continue
        if isinstance(value, Mapping):
            print(f"\n{indent}{one_line(name)}:")
            _print_fields(value, output, indent + "  ")
        elif isinstance(value, list) and isinstance(value[0], Mapping):
            print(f"\n{indent}{name}:")
            _print_table(value, output)
        else:
            print(f"{indent}{one_line(name):{width}}  {_cell(value)}")
