"""What tells one library client from another. Its pools, caches and counters change as it is used."""

from __future__ import annotations

import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

from airflow_blocked.core.fingerprint import PLAIN

_CLIENT = re.compile("(client|session|connection|engine|pool|poolmanager|serviceresource)$", re.IGNORECASE)
_CREDENTIAL = re.compile(
    "((?<!page_)(?<!next_)token|secret|password|(api|access|secret)_?key|authorization|cookie)$",
    re.IGNORECASE,
)
_ADDRESSES = ("base_url", "url", "dsn", "host", "endpoint", "api_endpoint", "meta.endpoint_url")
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
    return {path: str(each) for path, each in found.items() if each and not callable(each)}


def settings(client: object) -> dict[str, object]:
    """Its plain attributes that are public, or that a property shows."""
    kind = type(client)
    return {
        name: value
        for name, value in getattr(client, "__dict__", {}).items()
        if (not name.startswith("_") or isinstance(getattr(kind, name[1:], None), property))
        and name.lstrip("_") not in _SENT_WITH_REQUESTS
        and not is_credential(name)
        and _is_setting(value)
    }


def credentials(client: object) -> list[object]:
    sent = (_follow(client, name) for name in _SENT_WITH_REQUESTS)
    shown = [dict(each) if isinstance(each, Mapping) else getattr(each, "__dict__", each) for each in sent]
    plain = [
        {k: v for k, v in each.items() if type(v) in PLAIN} if isinstance(each, dict) else each
        for each in shown
    ]
    return [*filter(_is_setting, plain), *_credentials_in(client, _CREDENTIAL_DEPTH)]


def _credentials_in(holder: object, depth: int) -> Iterator[object]:
    for name, value in list((_follow(holder, "__dict__") or {}).items()):
        if type(value) in PLAIN:
            if value and is_credential(name):
                yield value
        elif depth > 1 and not callable(value) and type(value) is not type(sys):
            yield from _credentials_in(value, depth - 1)
