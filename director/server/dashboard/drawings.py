"""Works out the shapes of the dependency graph and of the timeline, which the templates write as SVG."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from director.tasks.spans import Span
from director.tasks.timeline import Row
from planners.views.layers import Place, in_layers

_MOST_NODES, _MOST_EDGES = 80, 400
_NODE_WIDTH, _NODE_HEIGHT = 156, 48
_COLUMN, _LAYER = 168, 84
_MOST_LANES, _MOST_BARS = 8, 120


@dataclass(frozen=True)
class GraphDrawing:
    """A graph in pixels: the top left corner of each node, and the SVG path of each edge."""

    nodes: Mapping[str, tuple[float, float]]
    edges: Sequence[str]
    width: int
    height: int
    node_width: int = _NODE_WIDTH
    node_height: int = _NODE_HEIGHT


def graph_drawing(needs: Mapping[str, Sequence[str]]) -> GraphDrawing | None:
    """Draws a graph from the top down. One that is too large to read as a picture gives None."""
    if not needs or len(needs) > _MOST_NODES or sum(map(len, needs.values())) > _MOST_EDGES:
        return None
    layout = in_layers(needs)
    width = layout.columns * _COLUMN

    def top_of(place: Place) -> tuple[float, float]:
        return width / 2 + place[0] * _COLUMN, 2 + place[1] * _LAYER

    def path(route: Sequence[Place]) -> str:
        parts = []
        for (x, top), (to_x, to_y) in pairwise(map(top_of, route)):
            y = top + _NODE_HEIGHT
            bend = (y + to_y) / 2
            parts.append(f"{x:g},{y:g} C{x:g},{bend:g} {to_x:g},{bend - 6:g} {to_x:g},{to_y - 6:g}")
        return f"M{' L'.join(parts)} v5"

    corners = {name: (top_of(place)[0] - _NODE_WIDTH / 2, top_of(place)[1]) for name, place in layout.nodes.items()}
    height = (layout.layers - 1) * _LAYER + _NODE_HEIGHT + 4
    return GraphDrawing(corners, list(map(path, layout.edges)), width, height)


def condensed(row: Row, total: float) -> Row:
    """Returns a row of a timeline that is small enough to draw.

    A crowded one gets a lane for when any step ran, one for the critical path and one for the failures.
    """
    if row.lanes <= _MOST_LANES and len(row.bars) <= _MOST_BARS:
        return row
    spans, bars = [span for _, span in row.bars], list[tuple[int, Span]]()
    kinds = {
        (False, False): spans,
        (True, False): [span for span in spans if span.critical],
        (False, True): [span for span in spans if span.failed],
    }
    lanes = {marks: some for marks, some in kinds.items() if some}
    for lane, ((critical, failed), some) in enumerate(lanes.items()):
        bars += ((lane, replace(span, critical=critical, failed=failed)) for span in _joined(some, total / _MOST_BARS))
    return Row(row.unit, bars, len(lanes))


def _joined(spans: Iterable[Span], gap: float) -> list[Span]:
    """Joins steps, which come in the order of their starts, wherever less than `gap` lies between them."""
    stretches: list[list[Span]] = []
    ends: list[float] = []
    for span in spans:
        if ends and span.start <= ends[-1] + gap:
            stretches[-1].append(span)
            if span.end > ends[-1]:
                ends[-1] = span.end
        else:
            stretches.append([span])
            ends.append(span.end)
    return [
        replace(some[0], end=end, kind="", stage="", label=f"{len(some):,} steps") if some[1:] else some[0]
        for some, end in zip(stretches, ends, strict=True)
    ]
