"""
Errors as JSON, so that one which a body caught can be raised again in another process. A stored format.

An object is stored as its class's name and its attributes, and is made again without its ``__init__``.
Nothing is pickled or imported. A part that is a client, an open resource or something that was sent, or
that is past a limit, comes back as a ``Missing``, which fails when it is used.
"""

from __future__ import annotations

import builtins
import io
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

import msgspec

from airflow_blocked.core import codec, error_classes, error_parts
from airflow_blocked.core.codec import Unstorable, name_of
from airflow_blocked.core.error_classes import Lineage
from airflow_blocked.core.error_parts import Missing

#: The whole. One attribute may take three quarters of the room that is left, so that the next ones fit.
MAX_BYTES = 1024 * 1024
#: How deep values may nest, and how many causes and contexts are followed.
MAX_DEPTH, MAX_LINKS = 32, 64
#: How many values are looked at, those that turn out not to fit too.
MAX_VALUES = 200_000

_FORMAT = 1
_GROUP: Any = getattr(builtins, "BaseExceptionGroup", ())
_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"
_SCALARS = (str, bytes, int, float)
_CONTAINERS = (OrderedDict, defaultdict, dict, list, set, deque, tuple, frozenset)
#: CPython's flags of a type. A class that is written in Python has only the first.
_ON_HEAP, _IMMUTABLE = 1 << 9, 1 << 8


class _Record(msgspec.Struct):
    format: int
    classes: list[Lineage]
    error: Any
    #: Each is an error's number, the name of the link, and the error that it leads to.
    links: list[tuple[int, str, Any]]


class _TooLarge(Exception):
    pass


def encode(error: BaseException) -> bytes:
    """It never raises. What it cannot store at all, ``decode`` refuses."""
    with suppress(Exception):
        if len(data := msgspec.json.encode(_Writer().record(error))) <= MAX_BYTES:
            return data
    return msgspec.json.encode(_Record(_FORMAT, [], {"missing": ascii(type(error).__name__)}, []))


def decode(data: bytes, names: Mapping[str, Any] | None = None) -> BaseException:
    """``names`` are those that the reading code sees. A class among them is preferred to its namesakes."""
    try:
        record = msgspec.json.decode(data, type=_Record)
        if record.format != _FORMAT:
            raise Unstorable("the error is from a newer airflow-blocked")
        reader = _Reader(record, names or {}, {})
        error = reader.error()
        # A text may come from what was not kept, or hold an address. A subclass then gives the stored one.
        if texts := reader.lost_texts():
            error = _Reader(record, names or {}, texts).error()
    except Unstorable:
        raise
    except Exception as problem:
        raise Unstorable(f"the error cannot be rebuilt ({type(problem).__name__})") from problem
    return error


def _native_base(kind: Any) -> Any:
    """The nearest base that is written in C. Its ``__new__`` runs none of the class's own code."""
    while kind.__flags__ & (_ON_HEAP | _IMMUTABLE) == _ON_HEAP:
        if isinstance(vars(kind).get("__new__"), BuiltinFunctionType):
            break
        kind = kind.__base__
    return kind


def _can_be_made(kind: type) -> bool:
    """Whether its attributes and items are all that there is to it, and dropping one does nothing."""
    if issubclass(kind, BaseException):
        return True
    if name_of(kind) in (error_parts.UNREAD_REPLY, "aiohttp.client_reqrep:ClientResponse"):
        return True
    if (base := _native_base(kind)) is object:
        return (kind.__dictoffset__ != 0 or hasattr(kind, "__slots__")) and not hasattr(kind, "__del__")
    return base in (SimpleNamespace, *_SCALARS, *_CONTAINERS) and not hasattr(kind, "__del__")


def _text_of(error: BaseException) -> str | None:
    try:
        return str(error)
    except Exception:
        return None


class _Writer:
    def __init__(self) -> None:
        self._classes: dict[type, tuple[int, Lineage]] = {}
        #: What has a number, by its id or, for a long text, by its value. Holding it keeps its id unique.
        self._seen: dict[Any, tuple[int, Any]] = {}
        self._errors: list[BaseException] = []
        # The rest of the room is for the classes.
        self._spent, self._limit, self._looked_at = 0, MAX_BYTES * 7 // 8, 0

    def record(self, error: BaseException) -> _Record:
        first = self._pack(error, MAX_DEPTH)
        links: list[tuple[int, str, Any]] = []
        # The chain comes last, so that it takes no room from the error itself. The list grows meanwhile.
        for each in self._errors:
            for name in ("__cause__", "__context__"):
                if (linked := getattr(each, name)) is not None and len(links) < MAX_LINKS:
                    links.append((self._seen[id(each)][0], name, self._part(linked, MAX_DEPTH)))
        return _Record(_FORMAT, [lineage for _, lineage in self._classes.values()], first, links)

    def _spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._limit or self._looked_at > MAX_VALUES:
            raise _TooLarge

    def _part(self, value: Any, depth: int) -> Any:
        """All of it or none, since a part of a list or a text would pass for the whole."""
        spent, limit, seen, errors = self._spent, self._limit, len(self._seen), len(self._errors)
        self._limit = spent + (limit - spent) * 3 // 4
        try:
            return self._pack(value, depth)
        except Exception:
            self._spent = spent + 50
            del self._errors[errors:]
            while len(self._seen) > seen:
                self._seen.popitem()
            return {"missing": type(value).__name__}
        finally:
            self._limit = limit

    def _class(self, kind: type) -> int:
        if kind not in self._classes:
            self._classes[kind] = len(self._classes), error_classes.lineage_of(kind)
        return self._classes[kind][0]

    def _number(self, key: Any, value: Any) -> int:
        return self._seen.setdefault(key, (len(self._seen), value))[0]

    def _pack(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self._looked_at += 1
        is_long = kind in (str, bytes) and len(value) > 100
        if (key := (kind, value) if is_long else id(value)) in self._seen:
            self._spend(16)
            return {"same": self._seen[key][0]}
        if value is None or kind is bool or kind in _SCALARS:
            if is_long and len(value) > MAX_BYTES:
                raise _TooLarge
            return {**self._plain(value), "id": self._number(key, value)} if is_long else self._plain(value)
        if not depth:
            raise _TooLarge
        self._spend(70)
        return self._special(value, depth - 1) or self._object(value, depth - 1)

    def _plain(self, value: Any) -> dict[str, Any]:
        data = codec.encode(value)
        self._spend(len(data) + 8)
        return {"v": msgspec.Raw(data)}

    def _special(self, value: Any, depth: int) -> dict[str, Any] | None:
        kind = type(value)
        if kind is Missing:
            return {"missing": value._what}
        if issubclass(kind, type | FunctionType | BuiltinFunctionType):
            return {"named": name_of(value)} if value.__module__ else {"missing": kind.__name__}
        if issubclass(kind, Enum):
            member = value.name if value.name in kind.__members__ else None
            return {"enum": name_of(kind), "member": member, "value": self._part(value.value, depth)}
        if kind is io.BytesIO and not value.closed:
            number = self._number(id(value), value)
            return {"id": number, "file": self._pack(value.getvalue()[value.tell() :], depth)}
        if kind.__module__.startswith("multidict.") and issubclass(kind, Mapping):
            return {"multidict": kind.__name__, "pairs": self._pairs(value, depth)}
        # What holds other values is taken apart here, since those may be errors or requests.
        is_holder = is_dataclass(kind) or hasattr(kind, "__pydantic_fields_set__")
        if not (is_holder or issubclass(kind, (BaseException, Mapping, SimpleNamespace, *_CONTAINERS))):
            with suppress(Unstorable):
                return self._plain(value)
        return None

    def _pairs(self, headers: Mapping[str, str], depth: int) -> Any:
        return self._pack([[str(name), value] for name, value in headers.items()], depth)

    def _object(self, value: Any, depth: int) -> dict[str, Any]:
        kind, base = type(value), _native_base(type(value))
        state: Any = {} if kind in (dict, list, tuple) else None
        if state is None and (not _can_be_made(kind) or (state := error_parts.state_of(value)) is None):
            return {"missing": kind.__name__}
        node: dict[str, Any] = {"class": self._class(kind)}
        # The reader meets the parts in the same order: what ``__new__`` takes, and then the rest.
        if base in (tuple, frozenset):
            node["new"] = [self._pack(item, depth) for item in error_parts.items_of(value)]
        elif base in _SCALARS:
            node["new"] = [self._pack(base.__getnewargs__(value)[0], depth)]
        node["id"] = self._number(id(value), value)
        if isinstance(value, BaseException):
            node |= self._error(value, state, depth)
        elif isinstance(value, dict):
            node["items"] = [self._pack(each, depth) for pair in base.items(value) for each in pair]
        elif base in (list, set, deque):
            node["items"] = [self._pack(item, depth) for item in base.__iter__(value)]
        elif isinstance(value, Mapping) and error_parts.HEADERS.search(kind.__name__):
            node["pairs"] = self._pairs(value, depth)
        if state:
            self._spend(sum(len(name) + 4 for name in state))
            node["state"] = {name: self._part(part, depth) for name, part in state.items()}
        return node

    def _error(self, error: Any, state: dict[str, Any], depth: int) -> dict[str, Any]:
        self._errors.append(error)
        node: dict[str, Any] = {"text": self._pack(_text_of(error), depth)}
        if isinstance(error, _GROUP):
            node["new"] = [self._pack(state.pop(name), depth) for name in ("message", "exceptions")]
        elif _VALIDATION_ERROR in map(name_of, type(error).__mro__):
            lines = [self._line(line, depth) for line in error.errors(include_url=False)]
            node["invalid"] = {"title": error.title, "lines": lines}
        if computed := error_parts.computed_by(error):
            node["computed"] = self._pack(computed, depth)
        node["args"] = [self._part(each, depth) for each in BaseException.args.__get__(error)]  # type: ignore[attr-defined]
        return {**node, "hides_context": error.__suppress_context__}

    def _line(self, line: dict[str, Any], depth: int) -> dict[str, Any]:
        self._spend(50)
        return {name: (self._part if name == "input" else self._pack)(line[name], depth) for name in line}


class _Reader:
    def __init__(self, record: _Record, names: Mapping[str, Any], texts: dict[int, str]) -> None:
        self._record, self._names, self._lost = record, names, texts
        self._made: dict[int, Any] = {}
        self._texts: dict[int, str | None] = {}
        self._loaded: dict[str, type | None] = {}

    def error(self) -> BaseException:
        error = self._read(self._record.error)
        if not isinstance(error, BaseException):
            raise Unstorable(
                f"the error {self._record.error.get('missing')} is too large or too deep to keep"
            )
        for number, name, node in self._record.links:
            if isinstance(linked := self._read(node), BaseException):
                holder = self._made[number]
                hides_context = holder.__suppress_context__
                vars(BaseException)[name].__set__(holder, linked)
                vars(BaseException)["__suppress_context__"].__set__(holder, hides_context)
        return error

    def lost_texts(self) -> dict[int, str]:
        return {n: text for n, text in self._texts.items() if text not in (None, _text_of(self._made[n]))}

    def _find(self, name: str) -> type | None:
        if name not in self._loaded:
            self._loaded[name] = error_classes.loaded(name, self._names)
        return self._loaded[name]

    def _read(self, node: dict[str, Any]) -> Any:
        if "class" in node:
            return self._object(node)
        value = self._special(node)
        if "id" in node:
            self._made[node["id"]] = value
        return value

    def _special(self, node: dict[str, Any]) -> Any:
        if "v" in node:
            return self._plain(node["v"])
        if "same" in node:
            return self._made.get(node["same"], Missing("an object that holds itself"))
        if "named" in node:
            found = error_classes.named(node["named"], self._names) or self._find(node["named"])
            return Missing(node["named"]) if found is None else found
        if "enum" in node:
            kind, value = self._find(node["enum"]), self._read(node["value"])
            if kind and issubclass(kind, Enum):
                return kind[node["member"]] if node["member"] else kind(value)
            return value if isinstance(value, str | int) else Missing(node["enum"])
        if "file" in node:
            return io.BytesIO(self._read(node["file"]))
        if "multidict" in node:
            pairs = self._read(node["pairs"])
            if not (module := sys.modules.get("multidict")):
                return error_parts.Headers(pairs)
            made = (module.CIMultiDict if node["multidict"].startswith("CI") else module.MultiDict)(pairs)
            proxy = module.CIMultiDictProxy if isinstance(made, module.CIMultiDict) else module.MultiDictProxy
            return proxy(made) if node["multidict"].endswith("Proxy") else made
        return Missing(node["missing"])

    def _plain(self, data: Any) -> Any:
        if isinstance(data, dict) and "class" in data and not self._find(data["class"]):
            return Missing(data["class"])
        return codec.unpack(data, lambda name: self._find(name) or object)

    def _object(self, node: dict[str, Any]) -> Any:
        lineage = self._record.classes[node["class"]]
        value = self._new_error(node, lineage) if "args" in node else self._new_value(node, lineage)
        self._made[node["id"]] = value
        base = _native_base(type(value))
        items = [self._read(each) for each in node.get("items", ())]
        if "args" in node:
            BaseException.args.__set__(value, [self._read(each) for each in node["args"]])  # type: ignore[attr-defined]
            vars(BaseException)["__suppress_context__"].__set__(value, node["hides_context"])
        elif isinstance(value, dict):
            for key, item in zip(items[::2], items[1::2], strict=True):
                base.__setitem__(value, key, item)
        elif items and base is not object:
            (set.update if base is set else base.extend)(value, items)
        slots = error_parts.slots_of(type(value)) if "state" in node else {}
        for name, part in node.get("state", {}).items():
            _set(value, name, self._read(part), slots.get(name))
        return value

    def _new_value(self, node: dict[str, Any], lineage: Lineage) -> Any:
        new = [self._read(each) for each in node.get("new", ())]
        pairs = self._read(node["pairs"]) if "pairs" in node else None
        if not (kind := self._find(lineage.names[0])):
            if pairs is not None:
                return error_parts.Headers(pairs)
            if "new" in node or "items" in node:
                return Missing(lineage.names[0])
            is_reply = "_content" in node.get("state", ())
            kind = error_classes.stand_in(lineage, [error_parts.Reply] if is_reply else [])
        if not _can_be_made(kind):
            raise Unstorable(f"{lineage.names[0]} is no longer plain data")
        base = _native_base(kind)
        return base.__new__(kind, *([new] if base in (tuple, frozenset) else new))

    def _new_error(self, node: dict[str, Any], lineage: Lineage) -> Any:
        self._texts[node["id"]] = text = self._read(node["text"])
        new = [self._read(each) for each in node.get("new", ())]
        invalid = node.get("invalid", {})
        lines = [{name: self._read(part) for name, part in line.items()} for line in invalid.get("lines", ())]
        overrides = self._read(node["computed"]) if "computed" in node else {}
        if node["id"] in self._lost:
            overrides["__str__"] = lambda _: text
        kind: Any = error_classes.error_class(lineage, self._names, overrides)
        if not issubclass(kind, BaseException):
            raise Unstorable(f"{lineage.names[0]} is no longer an error")
        if invalid and (build := getattr(kind, "from_exception_data", None)):
            return _validation_error(build, invalid["title"], lines, hide_input="input_value=" not in text)
        return _native_base(kind).__new__(kind, *new)


def _set(value: Any, name: str, part: Any, slot: Any) -> None:
    if slot is None:
        object.__getattribute__(value, "__dict__")[name] = part
        return
    # To C code, a field that is set to None is not an empty one: OSError would print it.
    with suppress(AttributeError):
        if slot.__get__(value) is part:
            return
    try:
        slot.__set__(value, part)
    except AttributeError:  # It is read-only, as psycopg2's are.
        if name != "cursor":
            value.__setstate__({**{each: getattr(value, each) for each in ("pgerror", "pgcode")}, name: part})


def _validation_error(build: Callable[..., Any], title: str, lines: list[Any], *, hide_input: bool) -> Any:
    """pydantic words its own kinds of error anew, by the kind of input. Any other keeps its stored words."""

    def is_worded_alike(line: Any, input_type: Any) -> bool:
        with suppress(Exception):
            return bool(build(title, [line], input_type).errors()[0]["msg"] == line["msg"])
        return False

    custom = sys.modules["pydantic_core"].PydanticCustomError
    input_type = max(("python", "json"), key=lambda each: sum(is_worded_alike(line, each) for line in lines))
    for line in lines:
        if not is_worded_alike(line, input_type):
            line["type"] = custom(line["type"], line["msg"], line.get("ctx"))
    return build(title, lines, input_type, hide_input)
