"""
All that reads format 1, which release 0.1.0 stored: its journal, and the hashes that it knew things by.

Nothing here may change, or a task that the release parked would pay for its steps again. A result that a run
takes from such a journal is written again in today's format, and is then known by today's rules.
"""

from __future__ import annotations

import ast
import dataclasses
import hashlib
import inspect
import linecache
import os
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Literal
from uuid import UUID

import msgspec
from msgspec import Raw

from airflow_blocked.core.codec import module_name
from airflow_blocked.core.fingerprint import PLAIN, digest
from airflow_blocked.core.protocol import JournalPage
from airflow_blocked.core.replay import inputs
from airflow_blocked.core.replay.calls import Call, Strand
from airflow_blocked.core.replay.journal import Imported, Mark, Outcome
from airflow_blocked.core.replay.sites import Site
from airflow_blocked.provider import stand_ins
from airflow_blocked.runtime import inputs as task_inputs

if TYPE_CHECKING:
    from airflow_blocked.runtime.durable.effect_spec import EffectSpec
    from airflow_blocked.runtime.durable.run import Run
    from airflow_blocked.runtime.durable.step_spec import StepSpec

#: What happened; the step that it happened within, or for a cursor the loop; the step or cursor; its place in
#: the order in which calls began; the value.
_Entry = tuple[Literal["step", "forget", "save"], str, str, int, Raw]
#: Begins the key of a value that is no author's step: a question's number, or the owner of an effect.
_PINNED = "!"
#: A run that comes back to this position of the journal need meet no receipt that is older than all of it.
_START = 0


class Format1:
    """The part of one run's record that is in format 1."""

    def __init__(self, run: Run, page: JournalPage) -> None:
        self._run = run
        launch, is_dropped = run.launch, run.record.was_dropped
        if page.format1_batches and not is_dropped:
            key = task_inputs.checkpoint_key(launch.node, launch.task, launch.context, _fingerprint)
            if is_dropped := page.format1_input_hash != (
                key or task_inputs.hash_of(launch.task, _fingerprint)
            ):
                run.replay.write(Mark("dropped"))
        batches = () if is_dropped else page.format1_batches
        self._entries = [entry for text in batches for entry in msgspec.json.decode(text, type=list[_Entry])]
        self._journal = _Journal(self._entries, run.record.imported)
        self._keys: dict[Call, str] = {}

        # That format did not say where a run stopped. An effect that was refused last of all shows it.
        old = [each for each in page.receipts if each.inputs is None]
        made = [index for index, each in enumerate(old) if each.status != "absent"]
        last_made = max(made, default=-1)
        self._refused_last = {each.effect for each in old[last_made + 1 :]}
        # Nor which receipts were within steps. So they hold back only their own functions, unless one of
        # them may have been made in the place of a refusal.
        if len(made) == last_made + 1:
            run.replay.path.come_back(Strand(), _START)

    def _within(self, call: Call) -> str:
        return self._keys.get(call.scope.call, "") if call.scope.call else ""

    def _take(self, call: Call, key: str) -> Raw | None:
        if (found := self._journal.take(self._within(call), key, call.site)) is None:
            return None
        self._run.replay.write(Imported(found[0]))
        return found[1]

    def adopt_step(self, call: Call, spec: StepSpec, arguments: Mapping[str, Any], private: str) -> None:
        if not self._entries:
            return
        function, is_local = spec.function, spec.arguments.is_made_in_body
        try:
            text = inspect.getsource(function)
        except OSError:
            text = _fingerprint([function.__code__.co_code, function.__code__.co_consts])
        identity = _fingerprint([function.__qualname__, text, None if is_local else _made_with(function)])
        parts = [identity, self._within(call), *_input_of(arguments).values()]
        parts += [_made_with(function)] * is_local + [_names_of(arguments)] * ("self" in arguments)
        key = _fingerprint(parts)
        with self._run.lock:
            self._keys[call] = key
            if call.recorded is None and (value := self._take(call, key)):
                now = self._run.client.now()
                call.recorded = Outcome(
                    call.id, "step", "returned", call.name, value, now, spec.code, private
                )
                # It is not known to have been free, so no mere wait refreshes it.
                call.recorded.paid = bool(self._run.client.has_limits)
                self._run.replay.write(call.recorded)

    def reach_effect(self, call: Call) -> None:
        with self._run.lock:
            if call.effect in self._refused_last:
                self._run.replay.path.come_back(call.strand, _START, call)

    def owner_of(self, call: Call) -> str | None:
        """Of a method, as it was in the first run."""
        found = (entry[4] for entry in self._entries if entry[2] == _PINNED + call.effect)
        return next((str(msgspec.json.decode(each)) for each in found), None)

    def cursor(self, key: str, strand: Strand) -> Raw | None:
        if (value := self._journal.restore(key)) is not None:
            self._run.replay.path.come_back(strand, _START)
        return value

    def question_number(self, call: Call, key: str) -> tuple[int | None, int]:
        """That of the answered question in this place, if any; and the highest that has been answered."""
        pin = _PINNED + _fingerprint(["approve", key])
        found = self._take(call, pin)
        numbers = (msgspec.json.decode(entry[4]) for entry in self._entries if entry[2] == pin)
        return msgspec.json.decode(found) if found else None, max(numbers, default=0)


def origin_of(function: Callable[..., Any]) -> str:
    origin = f"{module_name(function.__module__)}:{function.__qualname__}"
    return f"{origin}#{_fingerprint(made_with)}" if (made_with := _made_with(function)) else origin


def effect_hash(run: Run, call: Call, spec: EffectSpec, arguments: Mapping[str, Any], variant: int) -> str:
    """``variant`` is above zero if this launch has given the key another input, which format 1 missed."""
    owner = None
    if names := _names_of(arguments):
        owner = (run.format1 and run.format1.owner_of(call)) or _fingerprint(names)
    known = _fingerprint([_input_of(arguments), spec.scope == "plan" and [origin_of(spec.function), owner]])
    return _fingerprint([known, variant]) if variant else known


class _Journal:
    """Equal calls get their results in turn."""

    def __init__(self, entries: Iterable[_Entry], used: set[int]) -> None:
        found: dict[str, dict[str, dict[int, Raw]]] = defaultdict(lambda: defaultdict(dict))
        pinned: dict[int, dict[str, dict[int, Raw]]] = {}
        self._cursors: dict[str, tuple[Raw, str]] = {}
        self._saves: dict[str, list[int]] = defaultdict(list)
        #: For each loop that goes on from its cursor, the turn at which its last whole round ended.
        self._resumed: dict[str, int] = {}
        self._used = used
        for kind, within, key, turn, value in entries:
            if kind == "save":
                self._cursors[key] = value, within
                self._saves[key].append(turn)
            elif kind == "step":
                found[within][key][turn] = value
                if inner := found.pop(key, None):
                    pinned[turn] = {name: each for name, each in inner.items() if name.startswith(_PINNED)}
            else:
                found[within][key].pop(turn, None)
                found[key].update(pinned.pop(turn, {}))
        self._results = {
            (within, key): sorted(turns.items(), reverse=True)
            for within, steps in found.items()
            for key, turns in steps.items()
        }

    def take(self, within: str, key: str, site: Site) -> tuple[int, Raw] | None:
        results = self._results.get((within, key), [])
        ended = max((self._resumed.get(loop, 0) for loop in _loops_around(site)), default=0) if results else 0
        while results and (results[-1][0] < ended or results[-1][0] in self._used):
            results.pop()
        return results.pop() if results else None

    def restore(self, key: str) -> Raw | None:
        value, loop = self._cursors.get(key, (None, ""))
        if saves := self._saves.pop(key, None):
            if loop:
                self._resumed[loop] = saves[-1]
            # A call that was made in several rounds belongs to the loop, though it is made in another thread.
            for results in self._results.values():
                if results and bisect(saves, results[0][0]) > bisect(saves, results[-1][0]):
                    results[:] = [each for each in results if each[0] > saves[-1]]
        return value


@cache
def _loops_in(filename: str) -> list[range]:
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(filename))))
    except SyntaxError:
        return []
    loops = (node for node in nodes if isinstance(node, ast.For | ast.AsyncFor | ast.While))
    return [range(loop.lineno, (loop.end_lineno or loop.lineno) + 1) for loop in loops]


def _loops_around(site: Site) -> Iterator[str]:
    for _, code, line in site:
        for lines in _loops_in(code.co_filename):
            if line in lines and lines.start > code.co_firstlineno:
                yield f"{code.co_name}:{lines.start - code.co_firstlineno}"


_CREDENTIAL = re.compile("((?<!page_)(?<!next_)token|secret|password|api_?key|authorization|cookie)$", re.I)
_MARKS_OF_A_HANDLE = ("close", "aclose", "__enter__", "__aenter__", "get_conn", "dispose")


def _is_handle(kind: type) -> bool:
    is_named = kind.__name__.endswith(("Client", "Hook", "Logger"))
    return is_named or any(hasattr(kind, name) for name in _MARKS_OF_A_HANDLE)


def _made_with(function: Callable[..., Any]) -> list[object]:
    held = map(inputs.content_of, inputs.closure_of(function).values())
    return [value for value in held if isinstance(value, str | int | Enum)]


def _names_of(arguments: Mapping[str, Any]) -> dict[str, object]:
    owner = arguments.get("self")
    if stand_ins.is_operator(owner) or inputs.is_data(type(owner)):
        return {}
    attributes = getattr(owner, "__dict__", {})
    if attributes and _is_handle(type(owner)):
        return {name: value for name, value in attributes.items() if name.endswith("conn_id")}
    return {
        name: value
        for name, value in attributes.items()
        if isinstance(value, str | Enum | UUID | PurePath) or (isinstance(value, int) and name.endswith("id"))
        if not _CREDENTIAL.search(name)
    }


def _input_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: type(value)
        if (name == "self" and not inputs.is_data(type(value))) or stand_ins.is_task_instance(value)
        else value
        for name, value in arguments.items()
    }


def _fingerprint(value: object) -> str:
    return digest(_canonical(value, ()))


def _canonical(value: Any, parents: tuple[int, ...]) -> str:
    kind = type(value)
    if kind in PLAIN:
        return repr(value)
    if id(value) in parents:
        return "<cycle>"
    inner = partial(_canonical, parents=(*parents, id(value)))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(inner, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(f'{inner(k)}:{inner(v)}' for k, v in value.items()))}}}"
    if isinstance(value, Set):
        return f"set({','.join(sorted(map(inner, value)))})"
    if isinstance(value, bytes | bytearray | memoryview):
        return f"bytes({hashlib.sha256(value).hexdigest()})"
    if isinstance(value, date | time):
        return f"time({value.isoformat()})"
    if isinstance(value, timedelta):
        return f"span({value.total_seconds()})"
    return f"{kind.__qualname__}({inner(_content(value))})"


def _content(value: Any) -> object:
    kind: Any = type(value)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, os.PathLike):
        return str(value)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, FunctionType | MethodType):
        return value.__qualname__, value.__code__, getattr(value, "__self__", None)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, ModuleType | type | BuiltinFunctionType):
        return getattr(value, "__qualname__", value.__name__)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "__pydantic_fields__"):
        return dict(value)
    if hasattr(kind, "get_secret_value"):
        return value.get_secret_value()
    if fields := getattr(kind, "__struct_fields__", None):
        return {name: getattr(value, name) for name in fields}
    for export in ("tolist", "to_csv", "write_csv", "to_pydict", "getvalue"):
        if hasattr(kind, export):
            return getattr(value, export)()
    attributes = getattr(value, "__dict__", {})
    if isinstance(attributes.get("_content"), bytes):
        return attributes["_content"]
    if _is_handle(kind):
        return {name: each for name, each in attributes.items() if name.endswith("conn_id")}
    if kind.__repr__ is not object.__repr__:
        return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    slots = (name for base in kind.__mro__ for name in getattr(base, "__slots__", ()))
    return {**attributes, **{name: getattr(value, name, None) for name in slots if not name.startswith("__")}}
