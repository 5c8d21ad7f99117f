"""Holding a plan to its format. A bad field is reported and left out, so that the rest is still checked."""

from __future__ import annotations

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from airflow_blocked.plans.faults import Fault, Hints, PlanError, quoted
from airflow_blocked.plans.reading import Document, dotted, node_label
from airflow_blocked.plans.spec import ApprovalSpec, Heading, NodeSpec, PlanSpec, ReadySpec, RetrySpec

Model = TypeVar("Model", bound=BaseModel)

_PARTS: dict[object, type[BaseModel]] = {"retry": RetrySpec, "ready": ReadySpec, "approval": ApprovalSpec}
#: What other formats call our fields.
_SYNONYMS = {
    "nodes": ("steps", "tasks", "plan"),
    "id": ("name", "label", "task_id", "dag_id"),
    "tool": ("function", "action", "call", "name"),
    "args": ("arguments", "params", "parameters", "input", "inputs", "kwargs"),
    "after": ("depends_on", "dependencies", "deps", "upstream", "upstreams", "requires", "parents"),
    "retry": ("retries",),
    "attempts": ("max_attempts", "retries"),
    "timeout": ("total_timeout",),
}
#: The tool of a node that names none.
NO_TOOL = "\0"


def read(document: Document, hints: Hints, max_nodes: int) -> tuple[Heading, list[NodeSpec], list[Fault]]:
    data, faults = document.data, list(document.faults)
    if not isinstance(data, dict):
        found = "empty" if data is None else quoted(data)
        text = f"A plan is a mapping with a list of 'nodes', and this is {found}."
        raise PlanError([*faults, Fault("invalid", None, text)])
    given = data.get("nodes")
    if isinstance(given, list) and len(given) > max_nodes:
        text = f"The plan has {len(given):,} nodes, and the limit is {max_nodes:,}. Split it."
        raise PlanError([Fault("too_large", None, text)])
    rest = {key: value for key, value in data.items() if key not in ("nodes", "$schema")}
    heading = _salvage(Heading, rest, None, faults, hints)
    if not isinstance(given, list) or not given:
        faults.append(
            Fault("invalid", None, "nodes: Give a list of at least one node, each with an id and a tool.")
        )
        given = []
    nodes = []
    for position, node in enumerate(given):
        label = node_label(node, position)
        if isinstance(node, dict):
            nodes.append(_salvage(NodeSpec, node, label, faults, hints))
        else:
            faults.append(
                Fault("invalid", label, f"A node is a mapping with an id and a tool, not {quoted(node)}.")
            )
    return heading, nodes, faults


def _salvage(
    model: type[Model], data: dict[str, Any], node: str | None, faults: list[Fault], hints: Hints
) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    faults.extend(Fault("invalid", node, _explain(each, model, data, hints)) for each in errors)
    bad = {each["loc"][0] for each in errors}
    good = {key: value for key, value in data.items() if key not in bad}
    if model is not NodeSpec:
        return model.model_validate(good)
    # Without its arguments, a node would be told that they are missing, too.
    hides_args = "args" in bad or ("args" not in data and bad.intersection(_SYNONYMS["args"]))
    tool = NO_TOOL if hides_args else good.get("tool", NO_TOOL)
    return model.model_validate({**good, "id": "id", "tool": tool}).model_copy(update={"id": node})


def _explain(error: ErrorDetails, model: type[BaseModel], data: dict[str, Any], hints: Hints) -> str:
    path, message = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        return f"{dotted(path)} is missing."
    if error["type"] == "extra_forbidden":
        name = str(path[-1])
        fields = (_PARTS[path[0]] if len(path) > 1 else PlanSpec if model is Heading else model).model_fields
        meant = next((f for f in fields if name in _SYNONYMS.get(f, ()) and f not in data), None)
        hint = f"Did you mean {meant!r}?" if meant else hints(name, fields, "fields")
        return f"There is no field {dotted(path)!r}. {hint}"
    if error["type"] == "value_error":
        return f"{dotted(path)}: {message}"
    if error["type"] == "model_type":
        message = f"Input should be a mapping of {', '.join(_PARTS[path[0]].model_fields)}"
    return f"{dotted(path)}: {message}, not {quoted(error['input'])}."
