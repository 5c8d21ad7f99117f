"""A generated program, and loading it as if it were a user's file."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, ModuleType


@dataclass
class Program:
    seed: int
    #: It defines ``body()``, and reaches the outside through the global ``world``.
    source: str = ""
    features: set[str] = field(default_factory=set)
    #: False if it is not deterministic given its steps' outcomes, or gives two changes one key.
    needs_nobody: bool = True
    #: How many of an operation's first calls are refused, so that handlers run with no interruption.
    refusals: dict[str, int] = field(default_factory=dict)
    #: How many of a poll's first calls answer "pending".
    pending: dict[str, int] = field(default_factory=dict)
    #: The changes that only a waiting branch makes.
    notices: set[str] = field(default_factory=set)
    #: The reads during which another thread or task may be inside an effect.
    beside_effects: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return f"oracle_program_{self.seed}"

    @cached_property
    def code(self) -> CodeType:
        return compile(self.source, f"{self.name}.py", "exec", dont_inherit=True)

    @property
    def weather(self) -> Mapping[str, Mapping[str, int]]:
        return {name: ops for name, ops in (("refused", self.refusals), ("pending", self.pending)) if ops}


@contextmanager
def loaded(program: Program) -> Iterator[ModuleType]:
    """The program as a module whose source ``inspect`` can find."""
    module = sys.modules[program.name] = ModuleType(program.name)
    path = module.__file__ = program.code.co_filename
    # An entry with no modification time is never checked against the disk.
    linecache.cache[path] = (len(program.source), None, program.source.splitlines(keepends=True), path)
    try:
        exec(program.code, vars(module))
        yield module
    finally:
        del sys.modules[program.name]
        linecache.cache.pop(path, None)
