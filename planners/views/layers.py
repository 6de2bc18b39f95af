"""Arranges a dependency graph in layers, for drawing. Each node lies below all that it waits for."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from statistics import fmean

from planners.frozen import frozen

Place = tuple[float, int]
"""A column, counted from the middle of the drawing, and a layer."""
_Slot = tuple[str, ...]
"""A node by its name, or an edge by its two ends where it passes through a layer."""


@frozen
class GraphLayout:
    """The place of each node, and the places that each edge passes, from the node that is waited for."""

    nodes: Mapping[str, Place]
    edges: Sequence[Sequence[Place]]
    columns: int
    layers: int


def direct_needs(needs: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """Drops each dependency that others imply. `needs` has every node after those that it waits for."""
    bits = {name: 1 << position for position, name in enumerate(needs)}
    ancestors: dict[str, int] = {}
    direct = {}
    for name, its in needs.items():
        implied = reduce(or_, (ancestors[other] for other in its), 0)
        direct[name] = tuple(other for other in its if not bits[other] & implied)
        ancestors[name] = reduce(or_, (bits[other] for other in direct[name]), implied)
    return direct


def in_layers(needs: Mapping[str, Sequence[str]]) -> GraphLayout:
    """Places the nodes. An edge that skips layers gets a column of its own in each, so that it crosses no node."""
    depths: dict[str, int] = {}
    layers: list[dict[_Slot, list[_Slot]]] = []  # Each slot, with those of the layer above that lead to it.
    routes: list[list[tuple[int, _Slot]]] = []
    for name, its in needs.items():
        depth = depths[name] = 1 + max((depths[other] for other in its), default=-1)
        layers += [{}] * (depth == len(layers))
        layers[depth][name,] = []
        for other in its:
            passed = [(layer, (other, name)) for layer in range(depths[other] + 1, depth)]
            routes.append(route := [(depths[other], (other,)), *passed, (depth, (name,))])
            for position, (layer, slot) in enumerate(route[1:]):
                layers[layer].setdefault(slot, []).append(route[position][1])
    columns: list[dict[_Slot, float]] = []
    for slots in layers:
        pulls: dict[_Slot, float] = {}
        for slot, above in slots.items():
            pulls[slot] = fmean([columns[-1][one] for one in above] or [0])
        ordered = sorted(slots, key=pulls.__getitem__)
        columns.append({slot: position - (len(slots) - 1) / 2 for position, slot in enumerate(ordered)})

    def places(route: Sequence[tuple[int, _Slot]]) -> list[Place]:
        return [(columns[layer][slot], layer) for layer, slot in route]

    nodes = {name: (columns[depth][name,], depth) for name, depth in depths.items()}
    return GraphLayout(nodes, list(map(places, routes)), max(map(len, layers), default=0), len(layers))
