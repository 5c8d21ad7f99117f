"""The classes of a stored error, found among those that are loaded. Nothing is imported."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import msgspec

from airflow_blocked.core.codec import name_of, subclasses

_MADE_ON_DEMAND = "botocore.errorfactory:"
_STANDS_FOR = "__stands_for__"
_awaiting: WeakSet[type] = WeakSet()


class Lineage(msgspec.Struct, omit_defaults=True):
    #: The names of the class and of its bases, nearest first.
    names: list[str]
    #: How many namesakes were made after it, as by a function that defines a class and is called twice.
    newer: int = 0
    #: An error's plain class attributes, such as a status, for a stand-in to have.
    constants: dict[str, Any] = {}


def lineage_of(kind: type) -> Lineage:
    if stored := vars(kind).get(_STANDS_FOR):
        return stored  # type: ignore[no-any-return]
    if not issubclass(kind, BaseException):
        return Lineage([name_of(kind)])
    bases = [base for base in kind.__mro__ if issubclass(base, BaseException)]
    constants = {
        name: value
        for base in reversed(bases)
        for name, value in vars(base).items()
        if isinstance(value, str | int) and not name.startswith("_")
    }
    namesakes = [] if _in_module(kind.__module__, kind.__qualname__) is kind else _namesakes(name_of(kind))
    newer = namesakes[::-1].index(kind) if kind in namesakes else 0
    return Lineage([name_of(base) for base in bases], newer, constants)


def _in_module(module: str, qualname: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # A module's own __getattr__ may import what it is asked for.
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _namesakes(name: str, root: type = BaseException) -> list[type]:
    qualname = name.partition(":")[2]
    return [
        kind
        for kind in subclasses(root, set())
        if kind.__qualname__ == qualname and name_of(kind) == name and _STANDS_FOR not in vars(kind)
    ]


def named(name: str, names: Mapping[str, Any]) -> Any:
    """The class or function that the reading code, or its own module, knows by this name."""
    module, _, qualname = name.partition(":")
    for found in (names.get(qualname.rpartition(".")[2]), _in_module(module, qualname)):
        if callable(found) and hasattr(found, "__qualname__") and name_of(found) == name:
            return found
    return None


def loaded(name: str, names: Mapping[str, Any], root: type = object, newer: int = 0) -> type | None:
    if isinstance(found := named(name, names), type):
        return found
    namesakes = _namesakes(name, root)
    return namesakes[max(len(namesakes) - 1 - newer, 0)] if namesakes else None


def stand_in(lineage: Lineage, bases: list[type], **attributes: Any) -> type:
    module, _, qualname = lineage.names[0].partition(":")
    nearest = [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]
    own = {"__module__": module, "__qualname__": qualname, _STANDS_FOR: lineage}
    return type(qualname.rpartition(".")[2], tuple(nearest), {**attributes, **own})


def error_class(lineage: Lineage, names: Mapping[str, Any], overrides: Mapping[str, Any]) -> type:
    """With ``overrides``, it is a subclass of the same name that has them."""
    name = lineage.names[0]
    if name.startswith(_MADE_ON_DEMAND):
        bases = _namesakes(name)
    elif kind := loaded(name, names, BaseException, lineage.newer):
        return stand_in(lineage, [kind], **overrides) if overrides else kind
    else:
        bases = []
    bases += filter(None, (loaded(base, names, BaseException) for base in lineage.names[1:]))
    made = stand_in(lineage, bases, **{**lineage.constants, **overrides})
    if name.startswith(_MADE_ON_DEMAND) and (base := named("botocore.exceptions:ClientError", {})):
        _awaiting.add(made)
        base.__init_subclass__ = classmethod(_adopt)
    return made


def _adopt(new: type) -> None:
    """
    Each botocore session makes its own classes, as late as in ``except client.exceptions.NoSuchKey``.

    That is after the error has been raised, so its stand-in takes each namesake as a base when it appears.
    """
    if _STANDS_FOR not in vars(new):
        for kind in list(_awaiting):
            if name_of(kind) == name_of(new):
                with suppress(TypeError):
                    kind.__bases__ = (new, *kind.__bases__)
