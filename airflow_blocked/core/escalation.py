"""Who answers for a block, and when it passes to someone else."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from weakref import WeakValueDictionary

from airflow_blocked.core import values
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.rules import Chain, Level
from airflow_blocked.core.values import Duration

Notify = Callable[[Any], object]

MAX_LEVELS = 20


def _notifier(given: Notify) -> Notify:
    if not callable(given) or isinstance(given, type):
        raise TypeError(
            f"notify={given!r} must be a function of one event, or a notifier such as SmtpNotifier(...)."
        )
    return given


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
            notify=tuple(map(_notifier, values.several(notify))),
            then=values.instance("then", then, Escalation),
            notify_after=values.duration("notify_after", notify_after, allow_zero=True),
        )
        if len(self.levels) > MAX_LEVELS:
            raise ValueError(f"The escalation of {owner!r} has more than {MAX_LEVELS} levels.")
        _made[id(self)] = self

    @property
    def levels(self) -> tuple[Escalation, ...]:
        return (self, *(self.then.levels if self.then else ()))

    def notifiers(self, level: int) -> tuple[Notify, ...]:
        """Those of a level, from 0. One that names none is told through those of the level before it."""
        return next((each.notify for each in reversed(self.levels[: level + 1]) if each.notify), ())

    @property
    def chain(self) -> Chain:
        """What the ledger needs to know. The notifiers stay in the worker."""
        levels = enumerate(self.levels)
        return Chain(
            key=fingerprint([level.owner for level in self.levels]),
            levels=tuple(Level(level.owner, level.sla, len(self.notifiers(n))) for n, level in levels),
            notify_after=self.notify_after,
        )


_made: WeakValueDictionary[int, Escalation] = WeakValueDictionary()


def made_for(chain: Chain) -> Escalation | None:
    """The escalation in this process that ``chain`` came from, unless several that differ could be it."""
    namesakes = [each for each in list(_made.values()) if each.chain.key == chain.key]
    found = [each for each in namesakes if each.chain == chain] or namesakes
    return found[0] if found and all(each == found[0] for each in found) else None


def chain_of(escalation: Escalation | None) -> Chain | None:
    return escalation.chain if escalation else None
