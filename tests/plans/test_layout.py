from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core.graph import Graph, Vertex
from airflow_blocked.core.layout import Slot, turns
from airflow_blocked.core.states import NodeState

layouts = st.lists(st.sets(st.integers(0, 9)), min_size=1, max_size=10).map(
    lambda every: [Slot(f"n{i}", tuple(p for p in parents if p < i)) for i, parents in enumerate(every)]
)


@given(layouts, st.randoms())
def test_every_node_ends_and_runs_only_after_its_parents_succeed(slots, random):
    ended, running, ran = {}, set(), set()
    while len(ended) < len(slots):
        waiting = [index for index in range(len(slots)) if index not in ended and index not in running]
        for index, turn in turns(slots, ended, waiting).items():
            if turn == "go":
                assert all(ended[parent] == "succeeded" for parent in slots[index].parents)
                running.add(index)
            elif turn != "wait":
                ended[index] = turn
        assert running or len(ended) == len(slots)
        if running:
            running.remove(index := random.choice(sorted(running)))
            ended[index] = random.choice(["succeeded", "succeeded", "failed", "skipped"])
            ran.add(index)
    assert ran == {i for i, slot in enumerate(slots) if all(ended[p] == "succeeded" for p in slot.parents)}


def test_the_graph_has_the_edges_between_a_plans_nodes():
    vertices = {"check": Vertex(), "node": Vertex(frozenset({"check"})), "end": Vertex(frozenset({"node"}))}
    check, end, (a, b, c) = ("check", -1), ("end", -1), (("node", index) for index in range(3))
    states = {
        check: NodeState.SUCCEEDED,
        a: NodeState.BLOCKED,
        **dict.fromkeys([b, c, end], NodeState.PENDING),
    }
    states[c] = NodeState.DEFERRED  # Launched too early, after a clear.
    graph = Graph(vertices, states, {"node": [Slot("a"), Slot("b"), Slot("c", (0,))]})
    assert [graph.parents(key) for key in (a, c, end)] == [[check], [a], [b, c]]
    assert [graph.label(key) for key in (c, end)] == ["c", "end"]
    assert graph.root_causes() == {c: a, end: a}
    assert graph.with_descendants([a]) == {a, c, end}
