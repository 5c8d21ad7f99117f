from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core.graph import Graph, Vertex
from airflow_blocked.core.states import NodeState

PENDING, BLOCKED, RUNNING = NodeState.PENDING, NodeState.BLOCKED, NodeState.RUNNING


@st.composite
def graphs(draw):
    vertices, states = {}, {}
    for name in draw(st.permutations("abcdef")):
        upstream = draw(st.frozensets(st.sampled_from(list(vertices)))) if vertices else frozenset()
        vertices[name] = Vertex(upstream)
        for index in draw(st.sampled_from([(-1,), (0, 1)])):
            states[name, index] = draw(st.sampled_from([PENDING, PENDING, BLOCKED, NodeState.SUCCEEDED]))
    return Graph(vertices, states)


def ancestors(graph, key, through=tuple(NodeState)):
    parents = {other for other in graph.states if other[0] in graph.vertices[key[0]].upstream}
    return parents.union(
        *(ancestors(graph, each, through) for each in parents if graph.states[each] in through)
    )


@given(graphs())
def test_exactly_the_pending_nodes_behind_a_block_have_a_root_cause(graph):
    roots = graph.root_causes()
    for key, state in graph.states.items():
        causes = {each for each in ancestors(graph, key, [PENDING]) if graph.states[each] is BLOCKED}
        assert roots.get(key) in (causes if state is PENDING and causes else {None})


@given(graphs(), st.data())
def test_descendants_are_those_with_the_node_as_an_ancestor(graph, data):
    key = data.draw(st.sampled_from(sorted(graph.states)))
    assert graph.with_descendants([key]) == {key} | {k for k in graph.states if key in ancestors(graph, k)}


@given(st.sets(st.integers(0, 4)))
def test_in_a_mapped_group_a_block_holds_only_its_own_index(blocked):
    vertices = {"a": Vertex(mapped_group="g"), "b": Vertex(frozenset("a"), mapped_group="g")}
    states = {("a", index): BLOCKED if index in blocked else RUNNING for index in range(5)}
    graph = Graph(vertices, states | {("b", index): PENDING for index in range(5)})
    assert graph.root_causes() == {("b", index): ("a", index) for index in blocked}


@given(st.sampled_from(["all_success", "all_done", "one_success", "always"]), st.sampled_from(NodeState))
def test_a_trigger_rule_may_let_a_node_start_without_its_blocked_parent(rule, other):
    vertices = {"a": Vertex(), "b": Vertex(), "c": Vertex(frozenset("ab"), rule)}
    graph = Graph(vertices, {("a", -1): BLOCKED, ("b", -1): other, ("c", -1): PENDING})
    may_start = rule == "always" or (rule == "one_success" and other is not BLOCKED and not other.is_final)
    assert (("c", -1) in graph.root_causes()) != may_start
