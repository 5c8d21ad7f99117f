"""The output of several tasks that are used as one."""

from __future__ import annotations

from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.definitions.xcom_arg import PlainXComArg


class GroupOutput(PlainXComArg):
    """The value is the last task's, and what is put before it comes before the first."""

    def __init__(self, last: BaseOperator, *, first: BaseOperator) -> None:
        super().__init__(last)
        self.first = first

    @property
    def roots(self) -> list[Any]:
        return [self.first]

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        self.first.set_upstream(task_or_task_list, edge_modifier)
