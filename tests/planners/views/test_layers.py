from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from planners.views.layers import direct_needs, in_layers


@st.composite
def graphs(draw):
    names = [f"n{number}" for number in range(draw(st.integers(1, 8)))]
    return {name: [other for other in names[:n] if draw(st.booleans())] for n, name in enumerate(names)}


def test_a_dependency_that_others_imply_is_dropped():
    needs = {"a": (), "b": ("a",), "c": ("a", "b"), "d": ("a",), "e": ("a", "c", "d")}

    assert direct_needs(needs) == {"a": (), "b": ("a",), "c": ("b",), "d": ("a",), "e": ("c", "d")}


@given(graphs())
def test_every_edge_leads_down_a_layer_at_a_time_and_through_no_node(needs):
    layout = in_layers(needs)
    names = {place: name for name, place in layout.nodes.items()}

    assert len(names) == len(needs)
    for name, its in needs.items():
        assert [names[edge[0]] for edge in layout.edges if names[edge[-1]] == name] == its
    for edge in layout.edges:
        assert names.keys().isdisjoint(edge[1:-1])
        assert all(below[1] == above[1] + 1 for above, below in pairwise(edge))
