"""What a request may carry. The page and the REST API take the same."""

from __future__ import annotations

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

from airflow_blocked.core import values
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import MAX_MESSAGE
from airflow_blocked.ledger.queries import Filter, Window
from airflow_blocked.ledger.queries.selection import Status
from airflow_blocked.ledger.tables import Cause

MAX_PAGE = 200
MAX_PERIOD = timedelta(days=366)

# PostgreSQL refuses a NUL even in a comparison.
_NAME: dict[str, Any] = {"min_length": 1, "max_length": 250, "pattern": r"^[^\x00]*$"}
Name = Annotated[str, Field(**_NAME)]
InPath = Annotated[str, Path(**_NAME)]
InQuery = Annotated[str, Query(**_NAME)]
MapIndex = Annotated[int, Query(ge=-1, lt=2**31)]
Remark = Annotated[str, Field(max_length=MAX_MESSAGE)]


class Input(BaseModel):
    # A misspelt filter would otherwise show everything.
    model_config = ConfigDict(extra="forbid")


class Parameters(Input):
    @field_validator("*", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        return None if value == "" else value  # That is how a form sends it.


class Paged(Parameters):
    dag_id: Name | None = None
    run_id: Name | None = None
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)
    offset: int = Field(default=0, ge=0, le=1_000_000)

    def window(self) -> Window:
        return Window(self.limit, self.offset)


class Filtered(Paged):
    reason: Reason | None = None
    owner: Name | None = None
    status: Status | None = None
    search: Name | None = Field(default=None, description="Part of a message, a name or an id, in any case.")

    def wanted(self, cause: Cause | None = None) -> Filter:
        return Filter(self.dag_id, self.run_id, cause, self.reason, self.owner, self.status, self.search)


class FilteredBlocks(Filtered):
    cause: Name | None = None
    behind: bool = Field(default=False, description="Also list the tasks that wait behind those of the page.")


class Period(Parameters):
    dag_id: Name | None = None
    period: Name = Field(default="7d", description="A duration such as `24h`, of at most 366 days.")

    def length(self) -> timedelta:
        if (length := values.duration("period", self.period)) > MAX_PERIOD:
            raise ValueError(f"period={self.period!r} is over the limit of {MAX_PERIOD.days} days.")
        return length


class Resumption(Input):
    fresh: bool = Field(default=False, description="Drop steps and cursors. Effects are still not repeated.")


class Comment(Input):
    comment: Remark | None = None


class Signal(Input):
    name: Name
    payload: JsonValue = None


class MoreRetries(Input):
    amount: int = Field(ge=1, le=1_000_000)


class MoreOfLimit(Input):
    name: Name
    amount: Decimal = Field(gt=0, le=10**18, decimal_places=12)


class Settlement(Input):
    happened: bool
    result: JsonValue = Field(default=None, description="If it happened: what the effect returns.")
