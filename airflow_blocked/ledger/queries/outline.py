"""A run's graph at a size that can be drawn: the many instances of a mapped task become one box a state."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from pydantic import BaseModel, Field

from airflow_blocked.core.graph import Graph, Key
from airflow_blocked.core.states import NodeState
from airflow_blocked.core.text import task_label
from airflow_blocked.ledger.queries.blocked import graph_with, stalled_row
from airflow_blocked.ledger.queries.reach import EVERYTHING
from airflow_blocked.ledger.queries.selection import Filter
from airflow_blocked.ledger.queries.stalled import stalled
from airflow_blocked.ledger.transaction import Transaction

#: A task with more instances than this is collapsed.
MAX_APART = 6
#: Asking all instances for their parents is quadratic, and some tell enough.
_ASKED = 25


class Box(BaseModel):
    """One task instance, or all those of a large mapped task that are in one state."""

    label: str
    task_id: str
    map_index: int = Field(description="Of its first instance.")
    count: int
    state: NodeState
    is_root_cause: bool = Field(description="It is blocked itself, and not only behind another.")
    behind: str | None = Field(description="The root cause that it waits behind.")
    parents: list[int] = Field(description="Positions in the list of boxes.")
    held_by: list[int] = Field(description="Those of `parents` that lead to a root cause.")


def outline(tx: Transaction, dag_id: str, run_id: str) -> list[Box]:
    held = [stalled_row(*each) for each in stalled(tx, EVERYTHING, Filter(dag_id, run_id))]
    return boxes_of(graph_with(tx, dag_id, run_id, held))


def boxes_of(graph: Graph) -> list[Box]:
    roots = graph.root_causes()
    states = {**graph.states, **dict.fromkeys(roots, NodeState.BLOCKED)}
    # An instance with a name of its own is a node of a plan, with edges of its own.
    unnamed = {key for key in states if graph.label(key) == task_label(*key)}
    sizes = Counter(task_id for task_id, _ in unnamed)
    groups: dict[object, list[Key]] = defaultdict(list)
    for key, state in states.items():
        collapses = key in unnamed and sizes[key[0]] > MAX_APART
        groups[(key[0], state, key in roots) if collapses else key].append(key)
    position = {key: index for index, keys in enumerate(groups.values()) for key in keys}

    def box(keys: Sequence[Key]) -> Box:
        first = keys[0]
        parents = {parent for key in keys[:: 1 + len(keys) // _ASKED] for parent in graph.parents(key)}
        holding = {parent for parent in parents if first in roots and states[parent] is NodeState.BLOCKED}
        return Box(
            label=graph.label(first) if len(keys) == 1 else first[0],
            task_id=first[0],
            map_index=first[1],
            count=len(keys),
            state=states[first],
            is_root_cause=states[first] is NodeState.BLOCKED and first not in roots,
            behind=graph.label(roots[first]) if first in roots else None,
            parents=sorted({position[parent] for parent in parents} - {position[first]}),
            held_by=sorted({position[parent] for parent in holding} - {position[first]}),
        )

    return [box(keys) for keys in groups.values()]
