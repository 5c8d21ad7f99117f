"""The ledger, its watchdog and a stand-in for Airflow, on a virtual clock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from random import Random

from airflow.sdk import DAG

from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.ledger.watchdog import Watchdog
from airflow_blocked.provider import settings
from airflow_blocked.provider.sandbox import database, listeners
from airflow_blocked.provider.sandbox.api import Api
from airflow_blocked.provider.sandbox.scheduler import Scheduler
from airflow_blocked.testing.clock import Clock


class Stage:
    def __init__(self, dag: DAG, clock: Clock, seed: int) -> None:
        self.dag = dag
        self.clock = clock
        self.settings = settings.read()
        self.scheduler = Scheduler(dag)
        self.api = Api(self.begin)
        self._roll = Random(seed).random
        self._watchdog = Watchdog(self._begin_chore)
        self._errors: list[Exception] = []

    @contextmanager
    def begin(self) -> Iterator[Transaction]:
        with database.begin(self.settings, self._roll) as tx:
            yield tx

    @contextmanager
    def _begin_chore(self) -> Iterator[Transaction]:
        try:
            with self.begin() as tx:
                yield tx
        except Exception as error:
            self._errors.append(error)
            raise

    def tick(self) -> None:
        self._watchdog.tick()
        self._raise_errors()

    def follow_airflow(self) -> None:
        self._watchdog.reconcile()
        self._raise_errors()

    def _raise_errors(self) -> None:
        """The watchdog logs an error and goes on. A test must not."""
        if self._errors:
            raise self._errors[0]


@contextmanager
def staged(dag: DAG, start: datetime, seed: int = 0) -> Iterator[Stage]:
    with database.in_memory(), listeners.silenced(), Clock(start) as clock:
        yield Stage(dag, clock, seed)
