"""YAML as another way to write JSON: no tags, and no guessing at ``no``, ``10:30``, ``007`` or a date."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from airflow_blocked.plans import reading
from airflow_blocked.plans.faults import quoted, refusal

#: The values that aliases may add to a plan.
MAX_ALIASED = 100_000

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": ("~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": ("true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": ("-?(?:0|[1-9][0-9]{0,99})", "-0123456789"),
    "float": (r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+|(?:\.[0-9]+)?[eE][-+]?[0-9]+)|\.[0-9]+)", "-.0123456789"),
    "merge": ("<<", "<"),
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers: Any = {}  # noqa: RUF012

    def construct_plain_mapping(self, node: yaml.MappingNode) -> dict[Any, Any]:
        own, merged = [], {}
        for key, value in node.value:
            content = self.construct_object(value, deep=True)
            if not isinstance(key, yaml.ScalarNode):
                raise _error("A key must be text. Put a value that starts with {{ or has ${ in quotes", key)
            if key.tag != f"{_TAG}merge":
                own.append((key.value, content))
                continue
            for source in reversed(content) if isinstance(content, list) else [content]:
                if not isinstance(source, dict):
                    raise _error("<< takes a mapping", key)
                merged.update(source)
        mapping = reading.mapping_of(own)
        mapping.update({key: value for key, value in merged.items() if key not in mapping})
        return mapping


_Loader.add_constructor(f"{_TAG}map", _Loader.construct_plain_mapping)
for _name, (_pattern, _first) in _SCALARS.items():
    _Loader.add_implicit_resolver(f"{_TAG}{_name}", re.compile(f"(?:{_pattern})\\Z"), list(_first))


def _error(problem: str, where: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def _measure(content: bytes) -> None:
    """Before anything is built, as the builder recurses and an alias can double what it makes."""
    values = aliased = 0
    sizes: dict[str | None, int] = {}
    open_since: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise _error(f"*{event.anchor} names no anchor that has ended before it", event)
            values, aliased = values + sizes[event.anchor], aliased + sizes[event.anchor]
            if aliased > MAX_ALIASED:
                raise refusal("too_large", f"The plan's aliases add more than {MAX_ALIASED:,} values.")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_since.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if event.tag not in (None, f"{_TAG}str"):
                raise _error(f"A plan takes no tags, and has {event.tag}", event)
            if isinstance(event, yaml.ScalarEvent):
                sizes[event.anchor] = 1
            else:
                open_since.append((event.anchor, values))
            values += 1
        if len(open_since) > reading.MAX_DEPTH:
            raise reading.too_deep()
        if values > reading.MAX_VALUES:
            raise reading.too_many_values()


@contextmanager
def _no_collections() -> Iterator[None]:
    """The parser makes no garbage, and to search its growing tree for some takes longer than to build it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def parse(content: bytes) -> Any:
    try:
        _measure(content)
        with _no_collections():
            return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        raise refusal("unreadable", _explain(error, content)) from None
    except yaml.reader.ReaderError as error:
        text = f"The plan cannot be read at byte {error.position}: {error.reason}. Save it as UTF-8."
        raise refusal("unreadable", text) from None


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    what = ", ".join(filter(None, (error.context, error.problem)))
    if (mark := error.problem_mark) is None:
        return f"The plan is not valid YAML: {what}."
    # Quoted, a tab or a no-break space shows for what it is.
    line = "".join(content.decode(errors="replace").split("\n")[mark.line : mark.line + 1]).rstrip("\r")
    hint = ' Within [] or {}, a reference needs quotes: "${node}".' if "flow" in what and "${" in line else ""
    return f"The plan is not valid YAML at line {mark.line + 1}, {quoted(line)}: {what}.{hint}"
