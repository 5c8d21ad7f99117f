"""``python -m harness.docs`` rewrites the parts of the docs that come from the code."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel

from airflow_blocked import BlockEvent, Checkpoint
from airflow_blocked.provider.info import OPTIONS
from benchmarks import results, table

DOCS = Path(__file__).parents[1] / "docs"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def _fields(model: type[BaseModel]) -> str:
    rows = ((f"`{name}`", field.description or "") for name, field in model.model_fields.items())
    return _table(("Field", "Meaning"), rows)


def current() -> dict[Path, str]:
    """What each file should hold."""
    options = (
        (f"`{name}`", f"`{default}`" if default else "", text) for name, (_, default, text) in OPTIONS.items()
    )
    parts = {
        "benchmarks": _table(table.HEADS, table.cells(results.load())),
        "checkpoint": _fields(Checkpoint),
        "event": _fields(BlockEvent),
        "settings": _table(("Option", "Default", "Meaning"), options),
    }
    generated = re.compile(r"(<!-- generated: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
    files = {
        path: generated.sub(lambda m: m[1] + parts[m[2]], path.read_text()) for path in DOCS.glob("*.md")
    }
    return {
        **files,
        DOCS / "checkpoint.schema.json": json.dumps(Checkpoint.model_json_schema(), indent=2) + "\n",
    }


def rewrite() -> None:
    for path, text in current().items():
        path.write_text(text)


if __name__ == "__main__":
    rewrite()
