"""Where a task instance is, whichever try it is on."""

from __future__ import annotations

from typing import Any, NamedTuple


class Address(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int

    @classmethod
    def of(cls, row: Any) -> Address:
        """Of anything that has these four."""
        return cls(row.dag_id, row.run_id, row.task_id, row.map_index)
