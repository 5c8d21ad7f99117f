"""The record of a node that other tasks and tools may read."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field, field_validator

from airflow_blocked.core.effects import Status
from airflow_blocked.core.states import Reason

VERSION = 1


class SideEffect(BaseModel):
    """One outside change."""

    model_config = ConfigDict(frozen=True)

    name: str
    key: str
    status: Status


class Checkpoint(BaseModel):
    """Pushed to XCom as `blocked_checkpoint` whenever a node blocks, retries or ends."""

    model_config = ConfigDict(frozen=True)

    version: int = Field(default=VERSION, description="The format of this record.")
    plan_id: str = Field(description="The Dag id and the run id of the plan's first generation.")
    generation: int = Field(description="Which run of the plan this is, from 1.")
    node_id: str = Field(description="The task id, with the map index in brackets if it has one.")
    attempt_id: str = Field(description="The id that Airflow gave this try of the task instance.")
    input_hash: str | None = Field(description="The hash of the node's input; null if it did not render.")
    artifacts: list[str] = Field(description="The latest outputs that the node has named.")
    side_effects: list[SideEffect] = Field(description="The latest effects of the node.")
    retry_count: int = Field(description="Retries spent. Blocks and crashes are not retries.")
    blocked_reason: Reason | None = Field(description="Why the node is blocked, or why it failed.")
    resume_condition: str | None = Field(description="What would let it go on.")

    @field_validator("version")
    @classmethod
    def _refuse_newer_formats(cls, version: int) -> int:
        if version > VERSION:
            raise ValueError(
                f"This checkpoint has format {version}, and only {VERSION} is known. Upgrade airflow-blocked."
            )
        return version
