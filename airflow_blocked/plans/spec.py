"""The format of a plan. The descriptions are for the model that writes one."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from airflow_blocked.core import values
from airflow_blocked.core.rules import UNDO_TASK_ID, PlanRules
from airflow_blocked.plans.faults import quoted

MAX_NODES = 10_000
MAX_ATTEMPTS = 100


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _identifier(also: str, allowed: str) -> AfterValidator:
    pattern = re.compile(rf"\w[\w{also}]{{0,99}}")

    def check(name: str) -> str:
        if not pattern.fullmatch(name):
            raise ValueError(f"{quoted(name)} must be 1 to 100 {allowed}, and start with a letter or digit.")
        if name == UNDO_TASK_ID or ".." in name:
            raise ValueError(f"{name!r} is reserved. Choose another.")
        return name

    return AfterValidator(check)


def _duration(*, allow_zero: bool) -> BeforeValidator:
    def check(value: Any, info: ValidationInfo) -> Any:
        shown = (
            value[:80]
            if isinstance(value, str)
            else value
            if isinstance(value, int | float)
            else quoted(value)
        )
        values.duration(info.field_name or "", shown, allow_zero=allow_zero)
        return shown

    return BeforeValidator(check)


Name = Annotated[str, BeforeValidator(_as_text)]
NodeId = Annotated[str, _identifier("-", "letters, digits, _ or -"), BeforeValidator(_as_text)]
PlanId = Annotated[str, _identifier(".-", "letters, digits, _, . or -"), BeforeValidator(_as_text)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Duration = Annotated[float | str, _duration(allow_zero=False)]
Delay = Annotated[float | str, _duration(allow_zero=True)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        """A model held to a schema writes null for what it leaves out."""
        if isinstance(data, dict) and None in data.values():
            return {key: value for key, value in data.items() if value is not None}
        return data


class RetrySpec(_Part):
    """How often a node may fail. A wait for a rate limit or an outage is not a failure."""

    attempts: int | None = Field(default=None, ge=1, le=MAX_ATTEMPTS, description="The first one included.")
    delays: (
        Annotated[list[Delay], Field(min_length=1, max_length=MAX_ATTEMPTS), BeforeValidator(_as_list)] | None
    ) = Field(
        default=None, description="The wait before each retry, such as ['10s', '1m']. The last one repeats."
    )
    jitter: float | None = Field(default=None, ge=0, le=1, description="The share by which a delay may vary.")
    crashes: int | None = Field(
        default=None, ge=0, le=MAX_ATTEMPTS, description="Kills that it may come back from."
    )
    on_fatal: Literal["fail", "block"] | None = Field(
        default=None, description="'block' holds an error that no retry can mend, for a person to fix."
    )


class ReadySpec(_Part):
    """A call that is repeated until it returns true."""

    tool: str
    args: dict[str, Any] | None = Field(
        default=None, description="By default, those of the node's that it takes."
    )


class ApprovalSpec(_Part):
    """A question for a person, who is also shown the tool and its arguments."""

    subject: str | None = Field(default=None, max_length=500)
    body: str | None = Field(default=None, max_length=10_000)
    timeout: Duration | None = Field(default=None, description="With no answer by then, the node fails.")


def _ready(value: Any) -> Any:
    return {"tool": value} if isinstance(value, str) else value


def _approval(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return {"subject": value} if isinstance(value, str) else value


class NodeSpec(_Part):
    """One call of a tool."""

    id: NodeId = Field(description="Unique in the plan: letters, digits, _ and -.")
    tool: str = Field(description="The tool to call.")
    args: dict[str, Any] = Field(
        default_factory=dict,
        description="The tool's arguments by name. '${node}' or '${node.field[0]}' stands for another "
        "node's result, alone or inside text, and makes this node wait for that one. '$${' is a plain '${'.",
    )
    after: Names = Field(default_factory=list, description="Ids of further nodes that must succeed first.")
    description: str | None = Field(default=None, description="What the node is for.")
    ready: Annotated[
        ReadySpec | None, BeforeValidator(_ready, json_schema_input_type=ReadySpec | str | None)
    ] = Field(default=None, description="A tool that must return true before the node runs.")
    needs: Names = Field(default_factory=list, description="The outside systems that it uses.")
    approval: Annotated[
        ApprovalSpec | None,
        BeforeValidator(_approval, json_schema_input_type=ApprovalSpec | str | bool | None),
    ] = Field(default=None, description="A person must approve the call first: true, or the question.")
    escalation: str | None = Field(default=None, description="Who answers for it while it is blocked.")
    retry: RetrySpec | None = None
    timeout: Duration | None = Field(
        default=None,
        description="For all of its waits and attempts, once its parents have succeeded: '90s', '1h30m'.",
    )
    deadline: AwareDatetime | None = Field(
        default=None, description="When it must have ended, with a time zone."
    )
    max_blocked: Duration | None = Field(default=None, description="How long one block may last.")
    checkpoint_key: Name | None = Field(
        default=None,
        description="While this text is the same, a node that runs again keeps its finished steps.",
    )


class Heading(_Part):
    """All of a plan but its nodes."""

    id: PlanId | None = Field(default=None, description="The plan's name: letters, digits, _, . and -.")
    description: str | None = Field(default=None, max_length=2000, description="What the plan is for.")
    retry_budget: int | None = Field(
        default=None, ge=0, le=1_000_000, description="Retries for all nodes together."
    )
    timeout: Duration | None = Field(
        default=None, description="For the whole plan: seconds, or '90s', '1h30m', '2d'."
    )
    limits: dict[Annotated[str, Field(pattern=r"^\w{1,100}$")], Annotated[float, Field(ge=0, le=1e18)]] = (
        Field(
            default_factory=dict,
            max_length=100,
            description="Caps on what the tools spend, such as {'usd': 5}.",
        )
    )
    fail_fast: bool = Field(default=False, description="After a node fails, start no other.")

    def asks(self) -> PlanRules:
        return PlanRules(
            retry_budget=self.retry_budget,
            timeout=values.optional_duration("timeout", self.timeout),
            limits=values.amounts("limits", self.limits),
            fail_fast=self.fail_fast,
        )


class PlanSpec(Heading):
    """Calls of tools, each of which runs when those that it depends on have succeeded."""

    nodes: list[NodeSpec] = Field(min_length=1, max_length=MAX_NODES)
