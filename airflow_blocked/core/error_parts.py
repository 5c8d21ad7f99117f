"""Which parts of an error are kept: data and HTTP replies, but no client and nothing that was sent."""

from __future__ import annotations

import dataclasses
import io
import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from airflow_blocked.core.codec import Unstorable, name_of

#: How much of the body of urllib's reply is read, and for how many seconds.
MAX_BODY, BODY_WAIT = 256 * 1024, 2.0
UNREAD_REPLY = "http.client:HTTPResponse"
HEADERS = re.compile(r"(Headers|CaseInsensitiveDict|CIMultiDict(Proxy)?)$")

_CLIENT = re.compile(r"(Client|Session|Connection|Pool|Hook|Logger|Requestor|Auth|Credentials?)$")
_ADDRESS = re.compile(r"_?((\w+_)?ur[li]|method|host)")
_SENT = re.compile(r"_?req(uest)?_(args|headers|body|data)")
_POSTGRES_FIELDS = b"SVCMDHPpqWstcdnFLR"


class NotKept(Unstorable, AttributeError):
    """The code has used a part of an error that was not stored."""


class Missing:
    """It takes the place of what was not kept, so that code which uses it fails and does not go astray."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __repr__(self) -> str:
        return f"<{self._what}, which was not kept with this error>"

    def __getattr__(self, name: str) -> Any:
        raise NotKept(f"{name!r} cannot be read from a part that was not kept with this replayed error.")

    def close(self) -> None:
        pass


class Reply:
    """The base of a stand-in for a reply whose library is not loaded."""

    _content: bytes

    @property
    def content(self) -> bytes:
        if not isinstance(self._content, bytes):
            raise NotKept("The body of this reply was not kept with the replayed error.")
        return self._content

    @property
    def text(self) -> str:
        return self.content.decode(vars(self).get("encoding") or "utf-8", "replace")

    def json(self) -> Any:
        return json.loads(self.text)


class Headers(Mapping[str, str]):
    """The headers of such a reply."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values = {name.lower(): value for name, value in pairs}

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def slots_of(kind: type) -> dict[str, Any]:
    """Those of classes written in C too, such as ``OSError.errno``."""
    return {
        name: slot
        for base in reversed(kind.__mro__)
        for name, slot in vars(base).items()
        if (isinstance(slot, MemberDescriptorType) or (base is OSError and name == "characters_written"))
        and name not in ("__dict__", "__weakref__", "__suppress_context__")
    }


def state_of(value: Any) -> dict[str, Any] | None:
    """The attributes to keep, or ``None`` for a client or an open resource. No property is run."""
    kind, state = type(value), {}
    with suppress(AttributeError):
        state.update(object.__getattribute__(value, "__dict__"))
    for name, slot in slots_of(kind).items():
        with suppress(AttributeError):
            state[name] = slot.__get__(value)
    state = {name: _blank(part) if _SENT.fullmatch(name) else part for name, part in state.items()}

    def has(*names: str) -> bool:
        return any(name in state or hasattr(kind, name) for name in names)

    if isinstance(value, BaseException):
        return _of_error(value, state)
    if name_of(kind) == UNREAD_REPLY:
        return {**state, **_read_ahead(value)}
    if has("headers") and has("status", "status_code"):
        return state
    if not (dataclasses.is_dataclass(kind) or has("__pydantic_fields_set__")):
        names = (base.__name__ for base in kind.__mro__)
        if has("close", "aclose", "release") or any(map(_CLIENT.search, names)):
            return None
    return _unless_sent(state)


def items_of(value: tuple[Any, ...]) -> list[Any]:
    """A request may be a named tuple, as aiohttp's is."""
    if hasattr(value, "_fields"):
        return list(_unless_sent(dict(zip(value._fields, value, strict=True))).values())
    return list(value)


def _unless_sent(state: dict[str, Any]) -> dict[str, Any]:
    """Of a request, only its method and address."""
    if ("headers" in state or "_headers" in state) and any(map(_ADDRESS.fullmatch, state)):
        return {name: part if _ADDRESS.fullmatch(name) else _blank(part) for name, part in state.items()}
    return state


def _blank(part: Any) -> Any:
    return None if part is None else {} if isinstance(part, Mapping) else Missing("a part of a request")


def _of_error(error: BaseException, state: dict[str, Any]) -> dict[str, Any]:
    if isinstance(error, AttributeError) and state.get("obj") is not None:
        state["obj"] = Missing("the object")  # It may be anything, such as all of a task's settings.
    if "_pgconn" in state:  # psycopg keeps the login there, and the server's diagnosis in C.
        state["_pgconn"] = None
        if hasattr(info := state.get("_info"), "error_field"):
            state["_info"] = {field: info.error_field(field) for field in _POSTGRES_FIELDS}  # type: ignore[union-attr]
    # urllib's error caches the methods of its reply, and finds them again by itself.
    return {k: v for k, v in state.items() if not (isinstance(v, FunctionType) and hasattr(v, "_closer"))}


def computed_by(error: Any) -> dict[str, Any]:
    """Attributes that C code works out from what cannot be stored."""
    if "psycopg2:Error" in map(name_of, type(error).__mro__) and error.pgcode:
        fields = (name for name in dir(error.diag) if not name.startswith("_"))
        return {"diag": SimpleNamespace(**{name: getattr(error.diag, name) for name in fields})}
    return {}


def _read_ahead(reply: Any) -> dict[str, Any]:
    """urllib leaves the body on the socket. Read it, and let the live reply read it again."""
    if reply.fp is None:
        return {}
    source = reply.__new__(type(reply))
    vars(source).update(vars(reply))
    ahead = _Ahead(source)
    reply.fp, reply.chunked = io.BufferedReader(ahead), False
    ahead.reader.join(BODY_WAIT)
    is_whole = not ahead.reader.is_alive() and not ahead.failure and len(ahead.start) <= MAX_BODY
    return {"fp": io.BytesIO(ahead.start) if is_whole else Missing("the body"), "chunked": False}


class _Ahead(io.RawIOBase):
    """A body whose start a thread reads, since a socket that has timed out cannot be read again."""

    def __init__(self, source: Any) -> None:
        self.source, self.start = source, bytearray()
        self.failure: Exception | None = None
        self.reader = threading.Thread(target=self._read_start, daemon=True)
        self.reader.start()

    def _read_start(self) -> None:
        try:
            while len(self.start) <= MAX_BODY and (chunk := self.source.read1(MAX_BODY)):
                self.start += chunk
        except Exception as error:
            self.failure = error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.reader.join()
        if self.failure and not self.start:
            raise self.failure
        chunk = self.start[: len(buffer)] or self.source.read1(len(buffer))
        del self.start[: len(chunk)]
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        if not self.reader.is_alive():
            self.source.close()
        super().close()
