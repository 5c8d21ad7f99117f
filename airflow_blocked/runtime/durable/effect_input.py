"""The input of one call of an effect, as its receipt knows it."""

from __future__ import annotations

import logging
from collections import defaultdict
from typing import Any

from airflow_blocked.core import codec, effects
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
        every.update({name: arguments.only_in_launch(every[name]) for name in run.volatile & every.keys()})
        if "self" in every:
            every["self"] = every["self"]._replace(secrets=every["self"].secrets + self._names_of_self())
        with run.lock:
            self._variants: _Variants = run.shared.setdefault(_Variants, _Variants())
            self._numbers = {name: self._variants.number(effect, name, each) for name, each in every.items()}
        self.digests = {name: self._digest(name, each) for name, each in every.items()}
        #: Only another task's call is compared by these.
        self.setups = {
            effects.setup_of(name): digest(each.setup)[:16] for name, each in every.items() if each.setup
        }
        self._snapshots: dict[str, writes.Snapshot] = {}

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
        self._snapshots = {name: writes.snapshot(each) for name, each in self._parts.items()}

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
        counts = {name: [each] for name, each in {**self.digests, **self.setups}.items()}
        now, made = spec.parts(self._bound), []
        for name in changed:
            if name.isidentifier():
                counts[name].append(self._digest(name, after[name]))
            else:
                counts.pop(name, None)
                counts.pop(effects.setup_of(name), None)
            found = list(writes.since(self._snapshots.get(name), now[name], ())) if name in now else []
            storable = [list(write) for write in found if _can_be_stored(write)]
            if is_lost := not found or len(storable) < len(found):
                self._run.volatile.update([] if name.isidentifier() else [name])
                text = "%s changes %s in a way that cannot be stored, so a replay will not."
                log.warning(text, self._spec.title, arguments.describe(name))
            made.append([name, self._text(self._readings.get(name)), storable, is_lost])
        return counts, results.pack(self._run.launch.ti.dag_id, made, self._what).decode()

    @staticmethod
    def _text(reading: Reading | None) -> str | None:
        return reading and digest(reading.text + reading.secrets)

    @property
    def _what(self) -> str:
        return f"What effect {self._spec.name} changed in its input"

    def replay_writes(self, stored: str) -> None:
        cells = self._spec.arguments.cells
        for name, before, made, is_lost in results.unpack(stored.encode(), self._what, self._spec.function):
            self._run.volatile.update([name] if is_lost and not name.isidentifier() else [])
            root: object
            if name in cells:
                root, first = cells[name], "cell_contents"
            elif name.startswith(arguments.ATTRIBUTE):
                root, first = self._bound.get("self"), name.removeprefix(arguments.ATTRIBUTE)
            else:
                root, first = self._bound, name
            # Where it is no longer as the effect found it, something else has changed it since.
            is_as_before = self._text(self._readings.get(name)) == before
            for path, how, content in made:
                writes.apply(Write((first, *path), how, content), root, overwrite=is_as_before)


def _can_be_stored(write: Write) -> bool:
    try:
        codec.encode(list(write))
    except Unstorable:
        return False
    return True
