"""Asking the author's function for a better plan."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict

from airflow_blocked.core.checkpoint import Checkpoint
from airflow_blocked.plans.checking import SoundPlan
from airflow_blocked.plans.faults import PlanError
from airflow_blocked.runtime import calling

log = logging.getLogger("airflow_blocked")

#: How many plans in a row the function may be asked for, while each has faults.
MAX_PROPOSALS = 3


class Setback(BaseModel):
    """What a ``replan`` function is given. ``model_dump_json()`` makes it fit for a prompt."""

    model_config = ConfigDict(frozen=True)

    #: The plan that has failed, or the one that has ``faults``.
    plan: Any
    generation: int
    #: Why the last plan that was proposed cannot run. Empty if it ran.
    faults: list[str] = []
    #: These three are by node id.
    results: dict[str, Any] = {}
    failures: dict[str, str] = {}
    checkpoints: dict[str, Checkpoint] = {}
    #: The nodes behind those that failed.
    not_run: list[str] = []


Replan = Callable[[Setback], object]


def propose(replan: Replan, setback: Setback, check: Callable[[object], SoundPlan]) -> SoundPlan | None:
    """``None`` if the function gives up. Raises the faults of its last plan if none is sound."""
    asked = 0
    while (proposal := calling.finished(replan(setback))) is not None:
        try:
            return check(proposal)
        except PlanError as error:
            if (asked := asked + 1) == MAX_PROPOSALS:
                raise
            log.warning("Asking replan again. %s", error)
            setback = setback.model_copy(update={"plan": proposal, "faults": list(map(str, error.faults))})
    return None
