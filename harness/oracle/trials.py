"""Running one program under interruptions, and judging each run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from types import ModuleType
from typing import Any, Literal

from harness.oracle.backend import Backend, Ending
from harness.oracle.interruptions import Interruption, possible_at
from harness.oracle.model import Model
from harness.oracle.program import Program, loaded
from harness.oracle.world import World

#: A task that is stuck passes the same places without end.
_MOST_POINTS = 150
#: The share of single interruptions that are run again with a second one.
_DOUBLES = 0.15

Verdict = Literal["fine", "safety", "liveness", "undecided"]


@dataclass(frozen=True)
class Trial:
    program: Program
    interruptions: tuple[Interruption, ...]
    world: World
    ending: Ending
    verdict: Verdict
    reason: str

    @property
    def is_violation(self) -> bool:
        """A run that the search cannot explain in its time counts, so that it is looked at."""
        return self.verdict != "fine"


def _judge(program: Program, model: Model, world: World, ending: Ending) -> tuple[Verdict, str]:
    must_succeed = program.needs_nobody and world.is_mild
    if ending.state != "success":
        return ("liveness", f"it ended as {ending.state}") if must_succeed else ("fine", "")
    found = model.explain(world.events, ending)
    if found.gave_up:
        return "undecided", "the search was too long"
    if found.problem:
        return "safety", found.problem
    for subject, times in Counter(ending.questions).items():
        # A question that the final run does not ask was about an outcome that has been tried again.
        if must_succeed and times > max(1, found.questions[subject]):
            return "liveness", f"{subject!r} was asked {times} times"
    return "fine", ""


def _run(
    program: Program, module: ModuleType, model: Model, backend: Backend, *interruptions: Interruption
) -> Trial:
    world = vars(module)["world"] = World(program, interruptions, backend.kill)

    def body() -> Any:
        world.launch()
        return module.body()

    ending = backend.run(body)
    return Trial(program, interruptions, world, ending, *_judge(program, model, world, ending))


def _possible(trial: Trial, start: int = 0) -> list[Interruption]:
    return [
        each
        for turn, (point, is_change) in enumerate(trial.world.points[start : start + _MOST_POINTS])
        for each in possible_at(point, is_change=is_change, turn=turn // 2 + trial.program.seed)
    ]


def run_one(program: Program, backend: Backend, interruptions: Sequence[Interruption] = ()) -> Trial:
    with loaded(program) as module:
        return _run(program, module, Model(program), backend, *interruptions)


def run_all(program: Program, backend: Backend, points: int | None = None) -> Iterator[Trial]:
    """With no interruption, then with each (or ``points`` of them), and now and then with a second."""
    random, model = Random(program.seed), Model(program)
    with loaded(program) as module:
        yield (quiet := _run(program, module, model, backend))
        singles = _possible(quiet)
        if points is not None and points < len(singles):
            singles = random.sample(singles, points)
        for first in singles:
            yield (trial := _run(program, module, model, backend, first))
            is_due = random.random() < _DOUBLES and first in trial.world.met and not trial.is_violation
            if is_due and (seconds := _possible(trial, trial.world.met[first])):
                yield _run(program, module, model, backend, first, random.choice(seconds))
