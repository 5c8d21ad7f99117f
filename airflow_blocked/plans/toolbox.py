"""All that a plan may name. It comes from the author, and a plan reaches nothing else."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.dependency import Dependency
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.runtime.durable.answers import Approver, parse_approvers
from airflow_blocked.runtime.durable.effect_spec import KEY_ARGUMENT
from airflow_blocked.runtime.node import NodeSettings

Tool = Callable[..., Any]
#: By name, or a list of functions, which go by their own names.
Tools = Mapping[str, Tool] | Iterable[Tool]
Dependencies = Iterable[Dependency | str]


@dataclass(frozen=True)
class Parameters:
    """What a plan may pass to a tool."""

    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_any: bool = True
    #: Bound by the author, or given by the ledger.
    reserved: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tool: Tool) -> Parameters:
        reserved = frozenset({KEY_ARGUMENT, *(tool.keywords if isinstance(tool, partial) else ())})
        try:
            every = [p for p in inspect.signature(tool).parameters.values() if p.name not in reserved]
        except ValueError:  # Some built-ins have no signature.
            return cls(reserved=reserved)
        named = [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return cls(
            names=tuple(p.name for p in named),
            required=tuple(p.name for p in named if p.default is p.empty),
            takes_any=any(p.kind is p.VAR_KEYWORD for p in every),
            reserved=reserved,
        )

    def accepts(self, name: str) -> bool:
        return name in self.names or (self.takes_any and name not in self.reserved)


class Toolbox:
    def __init__(
        self,
        tools: Tools,
        dependencies: Dependencies = (),
        escalations: Mapping[str, Escalation] | None = None,
        approvers: Approver | Iterable[Approver] | None = None,
    ) -> None:
        self.tools = dict(tools) if isinstance(tools, Mapping) else _by_name(values.several(tools))
        for name, tool in self.tools.items():
            if not callable(tool) or hasattr(tool, "operator_class"):
                raise TypeError(
                    f"The tool {name!r} must be a plain function, a @step or an @effect, not a task."
                )
        self.dependencies = {need.name: need for need in NodeSettings.parse({"needs": dependencies}).needs}
        self.escalations = dict(escalations or {})
        for name, escalation in self.escalations.items():
            values.instance(f"escalations[{name!r}]", escalation, Escalation)
        self.approvers = [{"id": user, "name": name} for user, name in parse_approvers(approvers)]
        self._parameters: dict[str, Parameters] = {}

    def parameters(self, tool: str) -> Parameters:
        if tool not in self._parameters:
            self._parameters[tool] = Parameters.of(self.tools[tool])
        return self._parameters[tool]

    def __repr__(self) -> str:
        # Airflow stores a mapped task's arguments by repr, where an address would make a new Dag version.
        return f"Toolbox({', '.join(sorted(self.tools))})"

    def __deepcopy__(self, memo: object) -> Toolbox:
        return self


def _by_name(tools: tuple[Any, ...]) -> dict[str, Tool]:
    named = {getattr(tool, "__name__", "<lambda>"): tool for tool in tools}
    if len(named) < len(tools) or "<lambda>" in named:
        raise TypeError(
            "Each of a list of tools needs a name of its own. Give a mapping of names to functions."
        )
    return named
