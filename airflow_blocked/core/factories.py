"""Which functions always make an equal value, so that the value can be stored in their place."""

from __future__ import annotations

import builtins
import collections
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from types import CodeType, FunctionType
from typing import Any

_HARMLESS = (
    *(bool, int, float, str, bytes, list, tuple, set, frozenset, dict, Decimal),
    *(collections, collections.Counter, collections.OrderedDict, collections.defaultdict, collections.deque),
)


@dataclass(frozen=True)
class Copies:
    """Such a function, once it has been read back."""

    value: Any

    def __call__(self) -> Any:
        return deepcopy(self.value)


def is_constant(factory: Any) -> bool:
    """Whether it uses only literals and plain types, as ``lambda: defaultdict(int)`` does."""
    if isinstance(factory, partial):
        used = [factory.func, *factory.args, *factory.keywords.values()]
    elif isinstance(factory, FunctionType) and not (factory.__defaults__ or factory.__kwdefaults__):
        names = collections.ChainMap(factory.__globals__, vars(builtins), vars(collections))
        used = [names.get(name) for name in _names_in(factory.__code__)]
        used += [cell.cell_contents for cell in factory.__closure__ or ()]
    else:
        return isinstance(factory, Copies)
    return all(any(each is harmless for harmless in _HARMLESS) for each in used)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
