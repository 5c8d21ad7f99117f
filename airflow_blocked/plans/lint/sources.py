"""What lint knows of the functions that a body calls, by what they are and not by how they are spelt."""

from __future__ import annotations

import ast
import inspect
import random
import sys
from contextlib import suppress
from datetime import date
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "clock_gettime")
_UNSTABLE = {
    "time": (*_TIMERS, *(f"{name}_ns" for name in _TIMERS)),
    "uuid": ("uuid1", "uuid4", "uuid6", "uuid7"),
    "posix": ("urandom", "getrandom"),
    "secrets": ("token_bytes", "token_hex", "token_urlsafe", "randbelow"),
    "pendulum": ("now", "today", "tomorrow", "yesterday"),
}
#: These read the clock, or the system's entropy, unless they are given this many arguments.
_UNLESS_GIVEN = {
    "time": {"strftime": 2, "gmtime": 1, "localtime": 1, "ctime": 1, "asctime": 1},
    "random": {"Random": 1, "SystemRandom": sys.maxsize},
}
#: What these return is made of their arguments. Any other library may return anything, such as rows.
_PURE = (
    *("builtins", "base64", "binascii", "datetime", "decimal", "hashlib", "_hashlib", "_blake2", "json"),
    *("math", "pendulum", "posixpath", "random", "time", "uuid", "zlib"),
)


def _module_of(function: Any) -> str:
    owner = function.__self__ if inspect.isbuiltin(function) else None
    module = getattr(function, "__module__", None) or getattr(owner, "__module__", None)
    return module if isinstance(module, str) else "builtins"


def unstable(function: Any, arguments: int, *, seeded: bool) -> str | None:
    """Its name, if a call of it gives another value in every run. ``seeded`` is about ``random.seed``."""
    if not (inspect.isroutine(function) or inspect.isclass(function)):
        return None
    module, name, owner = _module_of(function), function.__name__, getattr(function, "__self__", None)
    if isinstance(owner, type) and issubclass(owner, date) and name in ("now", "utcnow", "today"):
        return f"{owner.__name__}.{name}()"
    if isinstance(owner, random.SystemRandom) or (owner is vars(random)["_inst"] and not seeded):
        return f"random.{name}()"
    if module.startswith("airflow.") and name == "utcnow":
        return "timezone.utcnow()"
    if name in _UNSTABLE.get(module, ()) or arguments < _UNLESS_GIVEN.get(module, {}).get(name, 0):
        return f"{module.replace('posix', 'os')}.{name}()"
    return None


def is_pure(function: Any) -> bool:
    is_code = inspect.isroutine(function) or inspect.isclass(function)
    return is_code and function is not len and _module_of(function).partition(".")[0] in _PURE


def is_authors(module: str, path: str | None) -> bool:
    is_ours = module.partition(".")[0] in (*sys.stdlib_module_names, "airflow", "airflow_blocked")
    return not is_ours and "-packages" not in (path or "")


def module(name: str) -> ModuleType | None:
    """One that a body imports. A library may take long to load, and holds none of the author's effects."""
    top = name.partition(".")[0]
    with suppress(Exception, SystemExit):
        if name in sys.modules or top in (*_PURE, *_UNSTABLE, "airflow", "airflow_blocked"):
            return import_module(name)
        if (spec := find_spec(top)) and is_authors(top, spec.origin or str(spec.submodule_search_locations)):
            return import_module(name)
    return None


@cache
def _definitions(source: str) -> list[Definition]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, Definition)]


def definition(code: CodeType) -> Definition | None:
    def is_it(node: Definition) -> bool:
        if not isinstance(node, ast.Lambda):
            first = min(each.lineno for each in (node, *node.decorator_list))
            return (node.name, first) == (code.co_name, code.co_firstlineno)
        if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
            return False
        # Lambdas that share a line are told apart by the names and the texts in them.
        used = {getattr(n, field, None) for n in ast.walk(node) for field in ("id", "attr", "arg", "value")}
        texts = (each for each in code.co_consts if isinstance(each, str) and "<" not in each)
        return used >= {*code.co_names, *code.co_varnames, *texts}

    with suppress(OSError, TypeError, SyntaxError):
        found = list(filter(is_it, _definitions("".join(inspect.findsource(code)[0]))))
        return found[0] if len(found) == 1 else None
    return None
