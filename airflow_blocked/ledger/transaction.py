"""One unit of work on the ledger: its session, its clock and its locks."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import cached_property, lru_cache
from random import random
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Select, false, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from airflow_blocked.core.settings import Settings
from airflow_blocked.core.text import storable
from airflow_blocked.ledger.tables import Cause, Event, Lease, Node, Plan, Row

if TYPE_CHECKING:
    from airflow_blocked.provider.metadata import Metadata

R = TypeVar("R", bound=Row)


def wall_clock() -> datetime:
    return datetime.now(timezone.utc)


@lru_cache(64)
def _for_update(query: Select[R], nowait: bool) -> Select[R]:
    """Kept, because to build a statement costs more than to run it. A busy one is built once, at import."""
    return query.with_for_update(key_share=True, nowait=nowait).execution_options(populate_existing=True)


class Transaction:
    def __init__(
        self,
        session: Session,
        airflow: Metadata,
        settings: Settings,
        clock: Callable[[], datetime] = wall_clock,
        roll: Callable[[], float] = random,
        *,
        waits_for_locks: bool = True,
    ) -> None:
        self._nowait = not waits_for_locks
        self.session = session
        self.airflow = airflow
        self.settings = settings
        self.roll = roll
        #: For the log of the task that sent the command.
        self.lines: list[str] = []
        self._clock = clock
        self._skipped = timedelta(0)
        self._locked: set[Row] = set()
        self.now = clock()

    def locked(self, query: Select[R], **values: object) -> R | None:
        """The row that ``query`` finds, up to date, and ours until the transaction ends."""
        if not self._locked and self.session.get_bind().dialect.name == "sqlite":
            # SQLite has no row locks. Any write takes the lock on the whole database.
            self.session.connection().execute(update(Lease).where(false()).values(id=Lease.id))
        self.session.flush()
        row: R | None = self.session.scalar(_for_update(query, self._nowait), values)
        if row is not None:
            self._hold(row)
        return row

    def _hold(self, row: Row) -> None:
        self._locked.add(row)
        if isinstance(row, Plan):
            self._skipped = row.skipped
        self.now = self._clock() + self._skipped

    def lock(self, row: R) -> R:
        if row not in self._locked:
            self.locked(select(type(row)).where(type(row).id == row.id))
        return row

    def lock_or_add(self, query: Select[R], make: Callable[[], R], **values: object) -> R:
        if found := self.locked(query, **values):
            return found
        try:
            with self.session.begin_nested():
                self.session.add(row := make())
        except IntegrityError:
            if found := self.locked(query, **values):
                return found
            raise
        self._hold(row)
        return row

    def lock_cause(self, cause: Cause) -> Cause:
        if cause.dependency:
            self.lock(cause.dependency)
        return self.lock(cause)

    def add(self, row: R) -> R:
        self.session.add(row)
        self.session.flush()
        return row

    def all(self, query: Select[Any]) -> list[Any]:
        return list(self.session.scalars(query))

    def skip_to(self, plan: Plan, at: datetime) -> None:
        """Move a test run's clock forward."""
        if at > self.now:
            self._skipped += at - self.now
            plan.skipped_seconds, self.now = self._skipped.total_seconds(), at

    def skips_time(self, plan: Plan) -> bool:
        return plan.is_test and self.settings.skip_time

    @cached_property
    def watchdog_runs(self) -> bool:
        return self.session.scalar(select(Lease.id).where(Lease.expires_at > self._clock())) is not None

    def record(
        self,
        kind: str,
        text: str,
        *,
        plan: Plan | None = None,
        node: Node | None = None,
        cause: Cause | None = None,
        actor: str | None = None,
    ) -> None:
        self.session.add(
            Event(
                plan_id=node.plan_id if node else plan and plan.id,
                node_id=node and node.id,
                cause_id=cause and cause.id,
                at=self.now,
                kind=kind,
                text=storable(text, 2000),
                actor=actor,
            )
        )

    def tell(self, node: Node, kind: str, text: str, cause: Cause | None = None) -> None:
        """Record an event, and put it in the task's log too."""
        self.record(kind, text, node=node, cause=cause)
        self.lines.append(text)
