"""``${node.field[0]}``: a look-up in a result by key and index, and nothing more."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from airflow_blocked.plans.faults import Hints, quoted

MAX_TEXT = 16 * 2**20

_FIELD = r"[^.\[\]}]+"
_NAME = re.compile(r"[\w-]+")
_STEP = re.compile(rf"\.({_FIELD})|\[(-?[0-9]{{1,9}})\]")
_PATH = re.compile(rf"({_FIELD})((?:\.{_FIELD}|\[-?[0-9]{{1,9}}\])*)")
#: An escaped ``$`` before a reference, an escaped ``${``, or a reference with or without its end.
_MARK = re.compile(r"\$\$(?=\$\{)|\$\$\{|\$\{([^}]*)(\}?)")


class Reference(NamedTuple):
    text: str
    #: ``None`` if it is malformed.
    node: str | None
    path: str = ""
    #: It follows a ``$``, and so is plain text.
    is_escaped: bool = False


class Unresolved(LookupError):
    """A result lacks what a reference names."""


def _read(mark: re.Match[str]) -> Reference:
    path = _PATH.fullmatch(mark[1]) if mark[2] else None
    return Reference(mark[0], path[1].strip(), path[2]) if path else Reference(mark[0], None)


def find(value: Any) -> Iterator[Reference]:
    if isinstance(value, str):
        if "${" in value:
            for mark in _MARK.finditer(value):
                if mark[1] is not None:
                    yield _read(mark)
                elif mark[0] == "$${" and (name := _NAME.match(value, mark.end())):
                    yield Reference(mark[0], name[0], is_escaped=True)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find(item)


def resolve(value: Any, result_of: Callable[[str], Any]) -> Any:
    """What a result holds is never searched for references."""
    if isinstance(value, dict):
        return {key: resolve(item, result_of) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, result_of) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := _MARK.fullmatch(value)) and whole[1] is not None:
        return _follow(_read(whole), result_of)
    size = 0

    def fill(mark: re.Match[str]) -> str:
        nonlocal size
        text = mark[0][1:] if mark[1] is None else as_text(_follow(_read(mark), result_of))
        if (size := size + len(text)) > MAX_TEXT:
            raise Unresolved(f"{quoted(value)} would be over {MAX_TEXT:,} characters.")
        return text

    return _MARK.sub(fill, value)


def as_text(value: Any) -> str:
    if value is None or isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _follow(reference: Reference, result_of: Callable[[str], Any]) -> Any:
    assert reference.node is not None
    value, reached = result_of(reference.node), reference.node
    for step in _STEP.finditer(reference.path):
        name, index = step[1], step[2] and int(step[2])
        is_list = isinstance(value, list | tuple)
        if name is not None and isinstance(value, Mapping) and name in value:
            value = value[name]
        elif name is None and is_list and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            raise Unresolved(f"{reference.text}: {reached} {_lack(value, name, step[0])}")
        reached += step[0]
    return value


def _lack(value: Any, name: str | None, step: str) -> str:
    if isinstance(value, Mapping) and name is not None:
        return f"has no field {quoted(name)}. {Hints()(name, [str(key) for key in value], 'fields')}"
    if isinstance(value, list | tuple):
        return f"is a list of {len(value):,}, and has no {step}."
    return f"is {'null' if value is None else f'a {type(value).__name__}'}, and has no {step}."
