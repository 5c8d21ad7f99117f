"""What the ledger knows of Airflow's rows."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import Struct

from airflow_blocked.core.address import Address
from airflow_blocked.core.graph import Key, Vertex

PARKED = ("deferred", "up_for_reschedule", "awaiting_input")
ENDED = ("success", "failed", "upstream_failed", "skipped", "removed")


class RunView(Struct, frozen=True):
    dag_id: str
    run_id: str
    state: str
    created_at: datetime | None
    started_at: datetime | None
    clear_number: int
    is_test: bool

    @property
    def has_ended(self) -> bool:
        return self.state in ("success", "failed")


class TaskView(Struct, frozen=True):
    id: str
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    state: str | None
    try_number: int
    max_tries: int

    @property
    def key(self) -> Key:
        return self.task_id, self.map_index

    @property
    def address(self) -> Address:
        return Address.of(self)

    @property
    def is_parked(self) -> bool:
        return self.state in PARKED

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "upstream_failed")


class DagView(Struct, frozen=True):
    vertices: dict[str, Vertex] = {}
    guarded: frozenset[str] = frozenset()
    teardowns: frozenset[str] = frozenset()


class Stall(Struct, frozen=True):
    part: Literal["scheduler", "triggerer", "queue"]
    task: TaskView
    since: datetime
