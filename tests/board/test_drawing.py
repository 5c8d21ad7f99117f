from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core.graph import Graph, Vertex
from airflow_blocked.core.layout import Slot
from airflow_blocked.core.states import NodeState
from airflow_blocked.ledger.queries.outline import boxes_of
from airflow_blocked.web.drawing import HEIGHT, WIDTH, draw


def test_a_large_mapped_task_is_one_box_for_each_state():
    states = {
        ("each", index): NodeState.BLOCKED if index == 777 else NodeState.SUCCEEDED for index in range(1000)
    }
    vertices = {"each": Vertex(), "total": Vertex(frozenset({"each"}))}
    done, stuck, total = boxes_of(Graph(vertices, {**states, ("total", -1): NodeState.PENDING}))
    assert (done.label, done.count, stuck.label, stuck.is_root_cause) == ("each", 999, "each[777]", True)
    assert (total.state, total.behind, total.parents, total.held_by) == ("blocked", "each[777]", [0, 1], [1])


def test_the_nodes_of_a_plan_keep_their_names_and_edges():
    slots = [Slot(name=f"n{index}", parents=(index - 1,) if index else ()) for index in range(20)]
    states = {("plan", index): NodeState.PENDING if index else NodeState.BLOCKED for index in range(20)}
    boxes = boxes_of(Graph({"plan": Vertex()}, states, {"plan": slots}))
    assert [(box.label, box.held_by) for box in boxes[1:]] == [(f"n{n}", [n - 1]) for n in range(1, 20)]


@given(st.lists(st.sets(st.integers(0, 11), max_size=3), max_size=12))
def test_no_boxes_overlap_and_every_edge_runs_to_the_right(parents):
    vertices = {str(n): Vertex(frozenset(str(p) for p in each if p < n)) for n, each in enumerate(parents)}
    boxes = boxes_of(Graph(vertices, {(name, -1): NodeState.PENDING for name in vertices}))
    drawing = draw(boxes)
    at = {box.label: (left, top) for box, left, top in drawing.boxes}
    assert len(drawing.edges) == sum(len(vertex.upstream) for vertex in vertices.values())
    assert all(at[parent][0] + WIDTH < at[name][0] for name in at for parent in vertices[name].upstream)
    assert all(abs(a[0] - b[0]) > WIDTH or abs(a[1] - b[1]) > HEIGHT for a, b in combinations(at.values(), 2))
    assert all(
        left + WIDTH <= drawing.width and 0 <= top <= drawing.height - HEIGHT for left, top in at.values()
    )
