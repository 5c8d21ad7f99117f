"""What the oracle needs from whatever runs a task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NoReturn, Protocol

State = Literal["success", "failed", "needs_person", "stuck"]

#: They are imported on demand, because Airflow takes seconds to load.
BACKENDS = {"simulate": "harness.oracle.simulated:Simulated", "rules": "harness.oracle.modelled:Modelled"}


@dataclass(frozen=True)
class Ending:
    #: ``stuck`` is a task that still waits, or still asks, when the back end gives up.
    state: State
    result: Any = None
    #: The subject of each question that was answered, once for each answer.
    questions: tuple[str, ...] = ()
    #: It is shown with a violation, and never checked.
    detail: str = ""


class Backend(Protocol):
    def run(self, body: Callable[[], Any]) -> Ending:
        """
        Run ``body`` as one guarded task on an empty ledger, and launch it until it ends.

        Approve every question, and give no other help. Allow 10 attempts and 5 crashes.
        """

    def kill(self) -> NoReturn:
        """Kill the current launch, from any of its threads. Each later call in it must raise too."""


def named(name: str) -> Backend:
    """``name`` is one of ``BACKENDS``, or ``module:Class``."""
    module, _, attribute = BACKENDS.get(name, name).partition(":")
    if not attribute:
        raise ValueError(f"{name!r} is no back end. Give module:Class, or one of: {', '.join(BACKENDS)}.")
    backend: Backend = getattr(import_module(module), attribute)()
    return backend
