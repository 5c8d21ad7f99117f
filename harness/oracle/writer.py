"""Writing a program's source, line by line."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from textwrap import dedent

from harness.oracle.program import Program

_HEAD = """\
import asyncio
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait
from urllib.error import HTTPError

from airflow_blocked import Blocked, approve, effect, restore, save, step"""

_SHARED = {
    "new_id": """
        @step
        def new_id():
            return world.read("new_id")""",
    "fetch": """
        @step
        def fetch(what):
            return world.read("fetch", what)""",
    "is_odd": """
        def is_odd(value):
            return value[-1] in '13579'""",
    "describe": """
        def describe(outcome):
            if isinstance(outcome, HTTPError):
                return f"HTTP {outcome.code} {outcome.headers['X-Request-Id']}"
            return outcome if isinstance(outcome, str) else f"{type(outcome).__name__} {outcome}"
        """,
}


class Writer:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.program = Program(seed)
        #: The variables in scope that hold an outcome.
        self.values: list[str] = []
        #: The variable of the loop that is being written.
        self.item: str | None = None
        #: The list that notes go to. Rounds that a later launch skips can leave none in the result.
        self.notes: str | None = "seen"
        self._numbers = itertools.count(1)
        self._definitions: list[str] = []
        self._lines: list[str] = []
        self._depth = 1

    def finish(self) -> Program:
        body = "\n".join(["def body():", "    seen = world.notes()", *self._lines, "    return seen"])
        self.program.source = "\n\n\n".join([_HEAD, *self._definitions, body]) + "\n"
        return self.program

    def pick(self, *options: str) -> str:
        return self.random.choice(options)

    def feature(self, *options: str) -> str:
        """Pick one, and count the program under it."""
        self.program.features.add(name := self.pick(*options))
        return name

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def define(self, text: str) -> None:
        if (text := dedent(text).strip()) not in self._definitions:
            self._definitions.append(text)

    def shared(self, name: str) -> str:
        self.define(_SHARED[name])
        return name

    def write(self, text: str) -> None:
        self._lines += ["    " * self._depth + line for line in dedent(text).strip().splitlines()]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.write(head)
        outer = list(self.values), self.item, self.notes
        self._depth += 1
        yield
        self._depth -= 1
        self.values, self.item, self.notes = outer

    def mark(self) -> None:
        """The model counts on it being outside any ``try``, and after the notes of all earlier calls."""
        self.write(f'world.mark("{self.name("mark")}")')

    def note(self, expression: str) -> None:
        if self.notes:
            self.write(f"{self.notes}.append({expression})")

    def keep(self, variable: str) -> str:
        self.note(variable)
        self.values.append(variable)
        return variable

    def assign(self, expression: str) -> str:
        self.write(f"{(variable := self.name('v'))} = {expression}")
        return self.keep(variable)

    def value(self) -> str:
        """An argument, which is most often the latest outcome."""
        if self.values and self.random.random() < 0.85:
            return self.pick(self.values[-1], self.pick(*self.values))
        return self.item or '"x"'

    def items(self) -> str:
        return self.pick('["a", "b"]', '["a", "b"]', '["a", "b", "c"]')

    def ref(self) -> str:
        """An effect's key, which differs in each round of a loop."""
        if self.values and self.random.random() < 0.4:
            self.feature("key from a result")
            return f"{self.item} + {self.values[-1]}" if self.item else self.values[-1]
        return self.item or '"order"'

    def _function(self, decorator: str, head: str, result: str, *, is_async: bool) -> None:
        start = f"async def {head}:\n    await asyncio.sleep(0)" if is_async else f"def {head}:"
        self.define(f"{decorator}\n{start}\n    return {result}")

    def step(self, stem: str, *, is_async: bool = False) -> str:
        """Define a step of one argument."""
        name = self.name(stem)
        self._function("@step", f"{name}(what)", f'world.read("{name}", what)', is_async=is_async)
        return name

    def effect(self, stem: str, *, is_async: bool = False) -> str:
        """Define an effect of a key and one more argument."""
        name, options, parameter, argument = self.name(stem), "", "", ""
        kind = self.feature("plain effect", "idempotent effect", "reconciled effect")
        if kind == "idempotent effect":
            options, parameter = ", idempotent=True", ", *, idempotency_key"
            argument = ", key=idempotency_key"
        elif kind == "reconciled effect":
            options = f', reconcile=lambda ref: world.find("{name}", ref)'
        self._function(
            f'@effect(key="{{ref}}"{options})',
            f"{name}(ref, what{parameter})",
            f'world.change("{name}", ref, what{argument})',
            is_async=is_async,
        )
        return name
