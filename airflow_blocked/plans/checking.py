"""Finding every fault of a plan at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from airflow_blocked.plans import references, shape
from airflow_blocked.plans.faults import Fault, Hints, PlanError, quoted
from airflow_blocked.plans.reading import Document
from airflow_blocked.plans.spec import MAX_NODES, Heading, NodeSpec
from airflow_blocked.plans.toolbox import Toolbox

_MAX_CYCLES = 20


@dataclass(frozen=True)
class SoundPlan:
    heading: Heading
    #: Each after its parents.
    nodes: list[NodeSpec]
    parents: Mapping[str, Collection[str]]

    def as_data(self) -> dict[str, Any]:
        nodes = [node.model_dump(mode="json", exclude_defaults=True) for node in self.nodes]
        return {**self.heading.model_dump(mode="json", exclude_defaults=True), "nodes": nodes}


def check(document: Document, toolbox: Toolbox | None, max_nodes: int = MAX_NODES) -> SoundPlan:
    plan, faults = examine(document, toolbox, max_nodes)
    if faults:
        raise PlanError(faults)
    return plan


def examine(
    document: Document, toolbox: Toolbox | None, max_nodes: int = MAX_NODES
) -> tuple[SoundPlan, list[Fault]]:
    """What is sound of a plan, and its faults. With no toolbox, only its shape and edges are checked."""
    hints = Hints()
    heading, nodes, faults = shape.read(document, hints, max_nodes)
    by_id = {node.id: node for node in nodes}
    for name, times in Counter(node.id for node in nodes).items():
        if times > 1:
            faults.append(Fault("duplicate_id", name, f"{times} nodes have this id. Give each its own."))

    parents: dict[str, dict[str, None]] = {name: {} for name in by_id}
    for node in nodes:
        for where, parent, _, is_escaped in _mentions(node):
            if is_escaped and parent in by_id:
                text = f"$${{{parent}}} would stay as text. For a $ and the result, write $$${{{parent}}}."
                faults.append(Fault("bad_reference", node.id, text))
            elif is_escaped:
                continue
            elif parent is None:
                text = quoted(where) + " is no reference. Write ${node.field[0]}, or $${ for a plain ${."
                faults.append(Fault("bad_reference", node.id, text))
            elif parent in by_id:
                parents[node.id][parent] = None
            else:
                hint = _other(parent, node, by_id, hints)
                text = f"{where[:120]} names {quoted(parent)}, and no node has that id. {hint}"
                faults.append(Fault("unknown_node", node.id, text))
        if toolbox:
            faults.extend(_names(node, toolbox, hints))
    order = _order(parents, faults)
    return SoundPlan(heading, [by_id[name] for name in order], parents), faults


def _other(name: str, node: NodeSpec, by_id: dict[str, NodeSpec], hints: Hints) -> str:
    """A hint that does not send a node to itself."""
    own = by_id.pop(node.id)
    hint = hints(name, by_id, "other nodes")
    by_id[node.id] = own
    return hint


def _mentions(node: NodeSpec) -> Iterator[references.Reference]:
    yield from references.find(referring_parts(node))
    yield from (references.Reference("after", name) for name in node.after)


def referring_parts(node: NodeSpec) -> dict[str, Any]:
    """The parts of a node in which references count."""
    parts: dict[str, Any] = {"args": node.args}
    if node.ready and node.ready.args is not None:
        parts["ready"] = node.ready.args
    if node.approval:
        parts["approval"] = {"subject": node.approval.subject, "body": node.approval.body}
    if node.checkpoint_key is not None:
        parts["checkpoint_key"] = node.checkpoint_key
    return parts


def _names(node: NodeSpec, toolbox: Toolbox, hints: Hints) -> Iterator[Fault]:
    if node.tool != shape.NO_TOOL:
        yield from _call(node.id, "", node.tool, node.args, toolbox, hints)
    if ready := node.ready:
        args = ready_arguments(ready.tool, ready.args, node.args, toolbox)
        yield from _call(node.id, "ready: ", ready.tool, args, toolbox, hints)
    for name in node.needs:
        if name not in toolbox.dependencies:
            hint = hints(name, toolbox.dependencies, "dependencies")
            text = (
                f"needs names an outside system, and there is no {quoted(name)}. {hint} A node goes in after."
            )
            yield Fault("unknown_dependency", node.id, text)
    if node.escalation is not None and node.escalation not in toolbox.escalations:
        hint = hints(node.escalation, toolbox.escalations, "escalations")
        yield Fault(
            "unknown_escalation", node.id, f"There is no escalation {quoted(node.escalation)}. {hint}"
        )


def ready_arguments(
    tool: str, own: dict[str, Any] | None, of_node: dict[str, Any], toolbox: Toolbox
) -> dict[str, Any]:
    if own is not None or tool not in toolbox.tools:
        return own or {}
    return {name: value for name, value in of_node.items() if toolbox.parameters(tool).accepts(name)}


def _call(
    node: str, part: str, tool: str, args: Collection[str], toolbox: Toolbox, hints: Hints
) -> Iterator[Fault]:
    if tool not in toolbox.tools:
        yield Fault(
            "unknown_tool",
            node,
            f"{part}There is no tool {quoted(tool)}. {hints(tool, toolbox.tools, 'tools')}",
        )
        return
    parameters = toolbox.parameters(tool)
    for name in args:
        if not parameters.accepts(name):
            fix = (
                "Leave it out." if name in parameters.reserved else hints(name, parameters.names, "arguments")
            )
            yield Fault("unknown_argument", node, f"{part}{tool} takes no argument {quoted(name)}. {fix}")
    for name in parameters.required:
        if name not in args:
            yield Fault("missing_argument", node, f"{part}{tool} needs the argument {name!r}.")


def _order(parents: Mapping[str, Collection[str]], faults: list[Fault]) -> list[str]:
    graph = dict(parents)
    for name in [name for name, before in parents.items() if name in before]:
        faults.append(Fault("cycle", name, "It depends on itself, which is a cycle. Refer to another node."))
        graph[name] = [parent for parent in parents[name] if parent != name]
    for _ in range(_MAX_CYCLES):
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]]
        text = f"It is in a cycle, each waiting for the one before: {' -> '.join(shown)}. Remove one edge."
        faults.append(Fault("cycle", cycle[0], text))
        graph[cycle[1]] = [parent for parent in graph[cycle[1]] if parent != cycle[0]]
    return list(parents)
