"""A run's task instances as a graph: who waits for whom."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

from msgspec import Struct

from airflow_blocked.core.layout import Slot
from airflow_blocked.core.states import NodeState
from airflow_blocked.core.text import task_label

#: A task id and a map index.
Key = tuple[str, int]

_NEEDS_ONE_PARENT = frozenset({"one_success", "one_failed", "one_done"})


class Vertex(Struct, frozen=True):
    """One task of a Dag."""

    upstream: frozenset[str] = frozenset()
    trigger_rule: str = "all_success"
    #: The mapped task group that holds it. Within one, an instance follows only its own index.
    mapped_group: str | None = None


class Graph:
    def __init__(
        self,
        vertices: Mapping[str, Vertex],
        states: Mapping[Key, NodeState],
        layouts: Mapping[str, Sequence[Slot]] | None = None,
    ) -> None:
        """``layouts`` has the edges within each mapped task that runs the nodes of a plan."""
        self._slots = {
            (task_id, index): slot
            for task_id, slots in (layouts or {}).items()
            for index, slot in enumerate(slots)
        }
        self._inner = {(key[0], parent) for key, slot in self._slots.items() for parent in slot.parents}
        self.vertices = vertices
        # A node that was launched before its turn, and has given its worker back, is pending all the same.
        early = {
            key: NodeState.PENDING
            for key, slot in self._slots.items()
            if states.get(key) is NodeState.DEFERRED
            and any(states.get((key[0], parent)) is not NodeState.SUCCEEDED for parent in slot.parents)
        }
        self.states: Mapping[Key, NodeState] = {**states, **early}
        self._indexes: dict[str, list[int]] = defaultdict(list)
        for task_id, map_index in sorted(states):
            self._indexes[task_id].append(map_index)

    def _in_order(self) -> Iterator[Key]:
        order = TopologicalSorter({task_id: vertex.upstream for task_id, vertex in self.vertices.items()})
        return ((task_id, index) for task_id in order.static_order() for index in self._indexes[task_id])

    def _lane(self, key: Key, parent: str) -> Key:
        """The instance of ``parent`` that ``key`` follows, or index -1 for all of them."""
        group = self.vertices[key[0]].mapped_group
        paired = group and group == self.vertices[parent].mapped_group and (parent, key[1]) in self.states
        return (parent, key[1] if paired else -1)

    def _lanes(self, key: Key) -> list[Key]:
        if (slot := self._slots.get(key)) and slot.parents:
            return [(key[0], parent) for parent in slot.parents]
        return [self._lane(key, parent) for parent in sorted(self.vertices[key[0]].upstream)]

    def parents(self, key: Key) -> list[Key]:
        """The instances that ``key`` follows directly."""
        lanes = self._lanes(key) if key[0] in self.vertices else []
        return [parent for lane in lanes for parent in self._ends_of(lane)]

    def _ends_of(self, lane: Key) -> list[Key]:
        """Of the nodes of a plan, what comes after it follows only the last ones directly."""
        task_id, index = lane
        if index >= 0:
            return [lane] if lane in self.states else []
        return [(task_id, each) for each in self._indexes[task_id] if (task_id, each) not in self._inner]

    def label(self, key: Key) -> str:
        return self._slots[key].name if key in self._slots else task_label(*key)

    def root_causes(self) -> dict[Key, Key]:
        """For each pending instance that cannot start before a blocked one goes on: that one."""
        roots: dict[Key, Key] = {}
        stuck: dict[Key, Key] = {}  # lane -> the root cause of one of its instances
        moving: set[Key] = set()  # lanes with an instance that is neither ended nor stuck
        for key in self._in_order():
            state, rule = self.states[key], self.vertices[key[0]].trigger_rule
            root = key if state is NodeState.BLOCKED else None
            if state is NodeState.PENDING and rule != "always":
                lanes = self._lanes(key)
                if not (rule in _NEEDS_ONE_PARENT and moving.intersection(lanes)):
                    root = next((stuck[lane] for lane in lanes if lane in stuck), None)
                if root:
                    roots[key] = root
            for lane in (key, (key[0], -1)):
                if root:
                    stuck.setdefault(lane, root)
                elif not state.is_final:
                    moving.add(lane)
        return roots

    def with_descendants(self, keys: Iterable[Key]) -> set[Key]:
        found = set(keys)
        lanes: set[Key] = set()
        for key in self._in_order():
            if key in found or any(lane in lanes for lane in self._lanes(key)):
                found.add(key)
                lanes.update((key, (key[0], -1)))
        return found
