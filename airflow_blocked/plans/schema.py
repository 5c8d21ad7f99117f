"""The JSON Schema of a plan, for a model's structured output or an editor."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from airflow_blocked.core.escalation import Escalation
from airflow_blocked.plans.spec import PlanSpec
from airflow_blocked.plans.toolbox import Dependencies, Toolbox, Tools


def plan_schema(
    tools: Tools | None = None,
    *,
    dependencies: Dependencies = (),
    escalations: Mapping[str, Escalation] | None = None,
) -> dict[str, Any]:
    """
    The JSON Schema of a plan, to give to a model.

    With ``tools``, it allows only the names that are given, and says what each tool takes and does.
    """
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **PlanSpec.model_json_schema()}
    if tools is None:
        return schema
    toolbox = Toolbox(tools, dependencies, escalations)
    node, names = schema["$defs"]["NodeSpec"]["properties"], list(toolbox.tools)
    listing = "\n".join(_describe(name, toolbox) for name in names)
    node["tool"].update(enum=names, description=f"The tool to call. ? marks an optional argument.\n{listing}")
    schema["$defs"]["ReadySpec"]["properties"]["tool"]["enum"] = names
    for field, known in (("ready", toolbox.tools), ("escalation", toolbox.escalations)):
        next(each for each in node[field]["anyOf"] if each.get("type") == "string")["enum"] = list(known)
    node["needs"]["items"]["enum"] = list(toolbox.dependencies)
    if not toolbox.dependencies:
        del node["needs"]
    if not toolbox.escalations:
        del node["escalation"]
    return schema


def _describe(name: str, toolbox: Toolbox) -> str:
    tool, parameters = toolbox.tools[name], toolbox.parameters(name)
    arguments = [each if each in parameters.required else f"{each}?" for each in parameters.names]
    doc = inspect.getdoc(tool.func if isinstance(tool, partial) else tool) or ""
    summary = " ".join(doc.partition("\n\n")[0].split())
    return f"{name}({', '.join(arguments + ['...'] * parameters.takes_any)})" + (summary and f": {summary}")
