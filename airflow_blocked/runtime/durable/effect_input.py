"""The input of one call of an effect, as its receipt knows it."""

from __future__ import annotations

import logging
from collections import defaultdict
from typing import Any

from airflow_blocked.core import codec
from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.effects import Inputs
from airflow_blocked.core.fingerprint import PLAIN, digest
from airflow_blocked.core.replay import inputs
from airflow_blocked.core.replay.inputs import Reading
from airflow_blocked.runtime.durable import arguments, results, writes
from airflow_blocked.runtime.durable.effect_spec import EffectSpec
from airflow_blocked.runtime.durable.run import Run
from airflow_blocked.runtime.durable.writes import Write

log = logging.getLogger("airflow_blocked")

FUNCTION = "the function"


class _Variants:
    """
    What only this launch can tell apart: credentials, and objects that cannot be read.

    Each different one that an effect is given has a number, which is the same in the next launch.
    """

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str], dict[object, int]] = defaultdict(dict)
        self._kept: list[object] = []

    def number(self, effect: str, part: str, reading: Reading, same_as: int | None = None) -> int:
        self._kept += reading.unreadable  # So that their ids are not used again.
        known = self._numbers[effect, part]
        new = max(known.values(), default=-1) + 1 if same_as is None else same_as
        return known.setdefault((reading.secrets, reading.access, *map(id, reading.unreadable)), new)


class EffectInput:
    def __init__(self, run: Run, spec: EffectSpec, effect: str, bound: dict[str, Any]) -> None:
        self._numbers: dict[str, int]
        self._run, self._spec, self._effect, self._bound = run, spec, effect, bound
        self._parts = spec.arguments.parts(bound)
        self._readings = spec.arguments.read(self._parts, bound.get("self"))
        every = {**spec.as_input, **self._readings}
        if "self" in every:
            every["self"] = every["self"]._replace(secrets=every["self"].secrets + self._names_of_self())
        with run.lock:
            self._variants: _Variants = run.shared.setdefault(_Variants, _Variants())
            self._numbers = {name: self._variants.number(effect, name, each) for name, each in every.items()}
        self.digests = {name: self._digest(name, each) for name, each in every.items()}
        self._items: dict[str, Any] = {}

    def _names_of_self(self) -> str:
        """Two objects that differ are two callers, even if this method reads none of what differs."""
        state = (
            inputs.state_of(self._bound["self"]) if self._parts["self"] is type(self._bound["self"]) else {}
        )
        unused = {
            n: v for n, v in state.items() if type(v) in PLAIN and arguments.ATTRIBUTE + n not in self._parts
        }
        return inputs.read(unused).text if unused else ""

    def _digest(self, name: str, reading: Reading) -> str:
        return digest(f"{reading.text}#{self._numbers.get(name, 0)}")[:16]

    @property
    def variant(self) -> int:
        return max(self._numbers.values())

    @property
    def compared(self) -> dict[str, str]:
        """A name that the author gave says which function it is, to a receipt from before that too."""
        is_any = self._spec.names_any_function and not self._numbers[FUNCTION]
        return {name: each for name, each in self.digests.items() if not (is_any and name == FUNCTION)}

    def before_call(self) -> None:
        self._items = writes.snapshot(self._parts)

    def after_call(self) -> tuple[Inputs | None, str | None]:
        """If the call has changed its input: what counts of that from now on, and what it wrote."""
        spec = self._spec.arguments
        try:
            after = spec.reread(self._bound, self._parts, self._readings)
        except Unstorable:
            return None, None
        with self._run.lock:
            for name in after.keys() & self._numbers.keys() - {"self"}:
                self._variants.number(self._effect, name, after[name], same_as=self._numbers[name])
        if not (changed := arguments.changed(self._readings, after)):
            return None, None
        counts = {name: [each] for name, each in self.digests.items()}
        now, made = spec.parts(self._bound), []
        for name in changed:
            if name.isidentifier():
                counts[name].append(self._digest(name, after[name]))
            else:
                counts.pop(name, None)
            if name in now:
                how = writes.between(name, self._parts, self._items.get(name), now[name])
                made.append([name, self._text(self._readings.get(name)), *how])
        return counts, self._packed(made)

    @staticmethod
    def _text(reading: Reading | None) -> str | None:
        return reading and digest(reading.text + reading.secrets)

    def _packed(self, made: list[list[Any]]) -> str | None:
        storable = []
        for write in made:
            try:
                is_small = len(codec.encode(write)) <= results.MAX_IN_LEDGER // len(made)
            except Unstorable:
                is_small = False
            if is_small:
                storable.append(write)
            else:
                part = arguments.describe(write[0])
                log.warning(
                    "%s changes %s in a way that cannot be stored, so a replay will not.",
                    self._spec.title,
                    part,
                )
        return codec.encode(storable).decode() if storable else None

    def replay_writes(self, stored: str) -> None:
        what = f"What effect {self._spec.name} changed in its input"
        for write in map(Write._make, results.unpack(stored.encode(), what, self._spec.function)):
            if write.part in self._parts or write.before is None:
                writes.apply(
                    write, self._spec.arguments, self._bound, self._text(self._readings.get(write.part))
                )
