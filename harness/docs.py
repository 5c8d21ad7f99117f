"""``python -m harness.docs`` rewrites the parts of the docs that come from the code."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import griffe
from pydantic import BaseModel

import airflow_blocked
from airflow_blocked import BlockEvent, Checkpoint, testing
from airflow_blocked.provider.info import OPTIONS
from benchmarks import results, table

DOCS = Path(__file__).parents[1] / "docs"
#: The methods that an author calls. The others are for the package itself.
_METHODS = {"Plan": ["apply"], "Retry": ["exponential"]}
_SIGNATURE_WIDTH = 100


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def _fields(model: type[BaseModel]) -> str:
    rows = ((f"`{name}`", field.description or "") for name, field in model.model_fields.items())
    return _table(("Field", "Meaning"), rows)


def _signature(name: str, function: griffe.Function) -> str:
    parameters: list[str] = []
    kinds = griffe.ParameterKind
    for each in function.parameters:
        if each.kind is kinds.keyword_only and not any(given.startswith("*") for given in parameters):
            parameters.append("*")
        if each.name not in ("self", "cls"):
            stars = "*" * (each.kind is kinds.var_positional) + "**" * (each.kind is kinds.var_keyword)
            default = "" if stars or each.default is None else f" = {each.default}"
            parameters.append(f"{stars}{each.name}: {each.annotation}{default}")
    returns = "" if function.name == "__init__" else f" -> {function.returns}"
    text = f"{name}({', '.join(parameters)}){returns}"
    if len(text) > _SIGNATURE_WIDTH:
        text = f"{name}(\n" + "".join(f"    {each},\n" for each in parameters) + f"){returns}"
    return f"```text\n{text}\n```"


def _docstring(docstring: griffe.Docstring) -> Iterator[str]:
    items = []
    for section in docstring.parse("sphinx", warnings=False):
        match section.kind.value:
            case "text":
                yield section.value
            case "raises":
                items += [f"Raises `{each.annotation}`: {each.description}" for each in section.value]
            case "returns":
                items += [f"Returns: {each.description}" for each in section.value]
            case _:
                items += [f"`{each.name}`: {each.description}" for each in section.value]
    yield "\n".join(f"- {' '.join(item.split())}" for item in items)


def _entry(name: str, found: griffe.Object | griffe.Alias) -> Iterator[str]:
    if found.docstring is None:
        raise ValueError(f"{name} is public, and has no docstring.")
    yield f"### `{name}`"
    call = found.all_members.get("__init__") if found.is_class else found
    # A dataclass's own has no line. Such classes are results, which no author makes.
    if call is not None and call.lineno:
        yield _signature(name, cast("griffe.Function", call))
    yield from _docstring(found.docstring)
    bases = [f"`{base}`" for base in getattr(found, "bases", ())]
    if any(re.search("Error|Exception|Rejected", base) for base in bases):
        yield f"A subclass of {' and '.join(bases)}."
    for method in _METHODS.get(name, ()):
        yield from _entry(f"{name}.{method}", found[method])


def _reference(names: Mapping[str, griffe.Object | griffe.Alias]) -> str:
    ordered = sorted(names, key=lambda name: name.lstrip("@").lower())
    index = ", ".join(f"[`{name}`](#{re.sub('[@.]', '', name).lower()})" for name in ordered)
    paragraphs = [index, *(text for name in ordered for text in _entry(name, names[name]) if text)]
    return re.sub("(?<!`)``(?!`)", "`", "\n\n".join(paragraphs)) + "\n"


def current() -> dict[Path, str]:
    """What each file should hold."""
    options = (
        (f"`{name}`", f"`{default}`" if default else "", text) for name, (_, default, text) in OPTIONS.items()
    )
    package = griffe.load("airflow_blocked", search_paths=[DOCS.parent])
    public = {name: package[name] for name in airflow_blocked.__all__}
    parts = {
        "api": _reference({**public, "@task.blockable": package["operators.decorator.blockable_task"]}),
        "testing": _reference({name: package["testing"][name] for name in testing.__all__}),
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
