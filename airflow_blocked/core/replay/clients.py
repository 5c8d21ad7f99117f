"""What tells one library client from another. Its pools, caches and counters change as it is used."""

from __future__ import annotations

import inspect
import re
import sqlite3
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

from airflow_blocked.core.fingerprint import PLAIN

_CLIENT = re.compile("(client|session|connection|engine|pool|poolmanager|serviceresource)$", re.IGNORECASE)
_CREDENTIAL = re.compile(
    "((?<!page_)(?<!next_)token|secret|password|(api|access|secret)[_-]?key|auth|authorization|cookies?)$",
    re.IGNORECASE,
)
_ADDRESSES = ("base_url", "url", "dsn", "host", "endpoint", "api_endpoint", "meta.endpoint_url", "bind.url")
_SENT_WITH_REQUESTS = ("headers", "params", "auth", "default_headers", "default_query")
_CREDENTIAL_DEPTH = 3
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def _is_installed(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    path = getattr(module, "__file__", None) or ""
    if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return not path or path.startswith(_STANDARD_LIBRARY)
    return "-packages" in path


def is_client(kind: type) -> bool:
    """A class of the author's own is read whole, whatever it is called."""
    return any(
        (_CLIENT.search(base.__name__) or "base_url" in vars(base)) and _is_installed(base)
        for base in kind.__mro__
    )


@lru_cache(4096)
def is_credential(name: object) -> bool:
    return isinstance(name, str) and bool(_CREDENTIAL.search(name))


def _is_setting(value: object) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict):
        items: Any = value.values() if isinstance(value, dict) else value
        return PLAIN.issuperset(map(type, items))
    return type(value) in PLAIN


def _follow(client: object, path: str) -> Any:
    with suppress(Exception):
        # Some clients make a request out of any attribute that they lack.
        return reduce(object.__getattribute__, path.split("."), client)
    return None


def address(client: object) -> dict[str, str]:
    found = {path: _follow(client, path) for path in _ADDRESSES}
    if isinstance(client, sqlite3.Connection):
        with suppress(sqlite3.Error):
            found["file"] = client.execute("pragma database_list").fetchone()[2]
    return {path: str(each) for path, each in found.items() if each and not callable(each)}


@lru_cache(256)
def parameters(kind: type) -> set[str]:
    """What it and its bases can be made with. One that is taken from ``**kwargs`` is a string in the code."""
    makers = filter(inspect.isfunction, (vars(base).get("__init__") for base in kind.__mro__))
    names = ((*inspect.signature(maker).parameters, *maker.__code__.co_consts) for maker in makers)
    return {name for each in names for name in each if isinstance(name, str)}


def settings(client: object) -> tuple[dict[str, object], dict[str, object]]:
    """Of its plain attributes that are public, or that a property shows: its settings, and the rest."""
    kind: Any = type(client)
    shown = {
        name.lstrip("_"): value
        for name, value in getattr(client, "__dict__", {}).items()
        if not name.startswith("_") or isinstance(getattr(kind, name[1:], None), property)
        if value is not None and _is_setting(value) and not is_credential(name)
        if name.lstrip("_") not in _SENT_WITH_REQUESTS
    }
    found = {name: each for name, each in shown.items() if isinstance(each, str) or name in parameters(kind)}
    return found, {name: each for name, each in shown.items() if name not in found}


def sent(client: object) -> dict[str, object]:
    """What it adds to each request. A server may renew a cookie at any time, so only their names count."""
    found: dict[str, object] = {}
    for name in _SENT_WITH_REQUESTS:
        each = _follow(client, name)
        if name == "auth":
            found[name] = [
                value for value in getattr(each, "__dict__", {"": each}).values() if _is_setting(value)
            ]
        elif isinstance(each, Mapping):
            found.update({f"{name} {key}": value for key, value in each.items() if type(value) in PLAIN})
    jar = _follow(client, "cookies")
    with suppress(Exception):
        found["cookies"] = sorted(jar.keys())
    return found


def credentials(client: object) -> list[object]:
    return list(_credentials_in(client, _CREDENTIAL_DEPTH))


def _credentials_in(holder: object, depth: int) -> Iterator[object]:
    for name, value in list((_follow(holder, "__dict__") or {}).items()):
        if type(value) in PLAIN:
            if value and is_credential(name):
                yield value
        elif depth > 1 and not callable(value) and type(value) is not type(sys):
            yield from _credentials_in(value, depth - 1)
