"""From a file, text or a mapping to plain JSON values, within fixed limits."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from airflow_blocked.plans.faults import Fault, PlanError, quoted, refusal

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000
MAX_DEPTH = 32

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
#: XCom would take a mapping with one of these for an object to import.
CLASS_KEYS = ("__classname__", "__var")
#: Models wrap a reply in a Markdown code block.
_FENCE = re.compile(r"```\w*\r?\n(.*)```", re.DOTALL)


@dataclass
class Document:
    data: Any
    #: Those that did not stop the reading.
    faults: list[Fault] = field(default_factory=list)


class Repeats(dict[Any, Any]):
    """A mapping whose text had these keys more than once."""

    keys_repeated: list[Any]


def mapping_of(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(mapping := dict(pairs)) == len(pairs):
        return mapping
    repeats = Repeats(mapping)
    repeats.keys_repeated = [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]
    return repeats


def too_big() -> PlanError:
    return refusal(
        "too_large", f"The plan is over the limit of {MAX_BYTES:,} bytes. Pass large data by reference."
    )


def too_many_values() -> PlanError:
    return refusal(
        "too_large", f"The plan has more than {MAX_VALUES:,} values. Pass large data by reference."
    )


def too_deep() -> PlanError:
    return refusal("too_large", f"The plan is nested more than {MAX_DEPTH} deep. Flatten it.")


def read_file(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise too_big()
    return _parse(path.read_bytes(), is_json=path.suffix.lower() == ".json")


def read_value(value: object) -> Document:
    """A mapping, a pydantic model, or JSON or YAML text. Text is never taken for a path."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_unset=True)
    if not isinstance(value, str):
        return _Copy().document(value)
    if fenced := _FENCE.fullmatch(value.strip()):
        value = fenced[1]
    return _parse(value.encode(errors="surrogatepass"), is_json=value.lstrip("\ufeff \t\r\n").startswith("{"))


def _parse(content: bytes, *, is_json: bool) -> Document:
    if len(content) > MAX_BYTES:
        raise too_big()
    if not is_json:
        from airflow_blocked.plans import yaml_text

        return _Copy().document(yaml_text.parse(content))
    try:
        data = json.loads(content, object_pairs_hook=mapping_of)
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError as error:
        raise refusal(
            "unreadable", f"The plan is not UTF-8 at byte {error.start}. Save it as UTF-8."
        ) from None
    except ValueError as error:
        raise refusal("unreadable", f"The plan is not valid JSON: {error}.") from None
    return _Copy().document(data)


def node_label(node: object, position: int) -> str:
    name = node.get("id") if isinstance(node, Mapping) else None
    if type(name) in (str, int) and 0 < len(str(name)) <= 100:
        return str(name)
    return f"nodes[{position}]"


def dotted(path: tuple[Any, ...] | list[Any]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{str(part)[:80]}" for part in path).lstrip(
        "."
    )


class _Copy:
    """One pass that measures the plan as its aliases expand it, and leaves only JSON's types."""

    def __init__(self) -> None:
        self._bytes = self._values = 0
        self._path: list[Any] = []
        self._found: list[tuple[Any, list[Any], str]] = []

    def document(self, value: object) -> Document:
        data = self._copy(value)
        faults = []
        for code, path, text in self._found:
            node = None
            if len(path) > 1 and path[0] == "nodes" and isinstance(path[1], int):
                node, path = node_label(data["nodes"][path[1]], path[1]), path[2:]
            faults.append(Fault(code, node, f"{dotted(path)}: {text}" if path else text))
        return Document(data, faults)

    def _copy(self, value: Any) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise too_many_values()
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, Mapping | list | tuple):
            if len(self._path) >= MAX_DEPTH:
                raise too_deep()
            return self._mapping(value) if isinstance(value, Mapping) else self._list(value)
        if isinstance(value, Decimal):
            value = float(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else self._drop(f"{value} is not a JSON number.")
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            return self._drop("This number does not fit in 64 bits. Give it as text.")
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, timedelta):
            return value.total_seconds()
        return self._drop(f"A {type(value).__name__} is not a JSON value.")

    def _text(self, text: str) -> str:
        self._bytes += len(text)
        if self._bytes > MAX_BYTES:
            raise too_big()
        if _UNSTORABLE.search(text):
            self._drop("This text holds a NUL or half of a surrogate pair. Remove it.")
            return _UNSTORABLE.sub("", text)
        return text

    def _drop(self, why: str) -> Any:
        self._found.append(("invalid", list(self._path), why))
        return None

    def _at(self, place: Any, value: Any) -> Any:
        self._path.append(place)
        copied = self._copy(value)
        self._path.pop()
        return copied

    def _list(self, items: list[Any] | tuple[Any, ...]) -> list[Any]:
        return [self._at(index, item) for index, item in enumerate(items)]

    def _mapping(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        for key in mapping.keys_repeated if isinstance(mapping, Repeats) else ():
            self._found.append(
                ("duplicate_key", list(self._path), f"The key {quoted(key)} is given twice. Keep one.")
            )
        copied = {}
        for key, value in mapping.items():
            if key in CLASS_KEYS:
                self._drop(f"The key {key!r} is reserved by Airflow. Rename it.")
            elif isinstance(key, str):
                name = self._text(key)
                copied[name] = self._at(name, value)
            else:
                self._drop(f"The key {quoted(key)} is not text. Put it in quotes.")
        return copied
