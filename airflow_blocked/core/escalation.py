"""Who answers for a block, and when it passes to someone else."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.rules import Chain, Level
from airflow_blocked.core.values import Duration

Notify = Callable[[Any], object]

MAX_LEVELS = 20


@dataclass(frozen=True, init=False)
class Escalation:
    """
    Who answers for a block.

    :param owner: A team or a person, as shown on the board.
    :param sla: How long they have once they are told.
    :param notify: Callables, given one event, and Airflow notifiers.
    :param then: Whom the block passes to if nobody has acknowledged it within the SLA.
    :param notify_after: How long a block that can clear by itself lasts before they are told.
    """

    owner: str
    sla: timedelta
    # Airflow serializes default_args by repr, where an address would make a new Dag version at each parse.
    notify: tuple[Notify, ...] = field(repr=False)
    then: Escalation | None
    notify_after: timedelta

    def __init__(
        self,
        owner: str,
        sla: Duration,
        notify: Notify | Iterable[Notify] = (),
        then: Escalation | None = None,
        notify_after: Duration = "10m",
    ) -> None:
        vars(self).update(
            owner=values.name("owner", owner),
            sla=values.duration("sla", sla),
            notify=tuple(values.function("notify", each) for each in values.several(notify)),
            then=values.instance("then", then, Escalation),
            notify_after=values.duration("notify_after", notify_after, allow_zero=True),
        )
        if len(self.levels) > MAX_LEVELS:
            raise ValueError(f"The escalation of {owner!r} has more than {MAX_LEVELS} levels.")

    @property
    def levels(self) -> tuple[Escalation, ...]:
        return (self, *(self.then.levels if self.then else ()))

    @property
    def chain(self) -> Chain:
        """What the ledger needs to know. The notifiers stay in the worker."""
        return Chain(
            key=fingerprint([level.owner for level in self.levels]),
            levels=tuple(Level(level.owner, level.sla, len(level.notify)) for level in self.levels),
            notify_after=self.notify_after,
        )


def chain_of(escalation: Escalation | None) -> Chain | None:
    return escalation.chain if escalation else None
