"""Places the task graph's boxes and routes its edges around them, with the Graphviz that PyGraphviz brings.

Graphviz is given only numbers, and none of the user's text. All lengths are in CSS pixels, from the top left.
"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import pygraphviz

from pypto_core.forking import Lock

MOST_BOXES = 2000
_MOST_CROSSED_RANKS = 4000
"""By all edges together. Graphviz makes a node at each crossing, and past this it would take seconds."""

_PER_INCH = 72
# These follow `.box` in graph.css.
_CELL, _LINE, _PADDING = 7.4, 16, 12
_CELLS_IN_A_LINE = 40

_one_at_a_time = Lock()

Point = tuple[float, float]


class Layout(NamedTuple):
    """An edge has no route if there are too many to lay out."""

    width: float
    height: float
    boxes: list[tuple[float, float, float, float]]
    """Left, top, width and height."""
    routes: list[list[Point] | None]
    """Each is a cubic spline's points, and then the tip of its arrow."""


def size_for(name: str, caption: str) -> Point:
    """Of a box. A long name goes on in the next line."""
    cells = [sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text) for text in (name, caption)]
    lines = 1 if cells[0] <= _CELLS_IN_A_LINE else math.ceil(cells[0] / (_CELLS_IN_A_LINE - 2))
    return min(max(cells[0], 0.9 * cells[1]), _CELLS_IN_A_LINE) * _CELL + 2 * _PADDING, (lines + 1) * _LINE + _PADDING


def _affordable(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """The places of the edges that are laid out: the shortest. Boxes are in the order of their first tasks."""
    ranks = [0] * count
    for source, target in sorted(edge for edge in edges if edge[0] < edge[1]):
        ranks[target] = max(ranks[target], ranks[source] + 1)
    lengths = [max(1, abs(ranks[target] - ranks[source])) for source, target in edges]
    chosen, crossed = [], 0
    for place in sorted(range(len(edges)), key=lengths.__getitem__):
        crossed += lengths[place]
        if crossed <= _MOST_CROSSED_RANKS:
            chosen.append(place)
    return sorted(chosen)


def layout_of(sizes: Sequence[Point], edges: Sequence[tuple[int, int]]) -> Layout:
    """For boxes of these sizes, and edges between their places."""
    chosen = _affordable(len(sizes), edges)
    with _one_at_a_time:
        graph = pygraphviz.AGraph(directed=True, strict=False, nodesep=0.25, ranksep=0.4, nslimit=4, nslimit1=4)
        for place, (width, height) in enumerate(sizes):
            graph.add_node(
                place, shape="box", label="", fixedsize=True, width=width / _PER_INCH, height=height / _PER_INCH
            )
        for place in chosen:
            graph.add_edge(*edges[place], key=str(place), arrowsize=0.7)
        graph.layout("dot")
        _, _, width, height = map(float, graph.graph_attr["bb"].split(","))
        boxes = []
        for place, size in enumerate(sizes):
            x, y = _point(graph.get_node(place).attr["pos"], height)
            boxes.append((round(x - size[0] / 2, 1), round(y - size[1] / 2, 1), round(size[0], 1), size[1]))
        routes = {place: _route(graph.get_edge(*edges[place], key=str(place)), height) for place in chosen}
        graph.close()
    return Layout(width, height, boxes, [routes.get(place) for place in range(len(edges))])


def _point(text: str, height: float) -> Point:
    x, y = map(float, text.split(",")[-2:])
    return round(x, 1), round(height - y, 1)


def _route(edge: Any, height: float) -> list[Point] | None:
    """Graphviz writes the arrow's tip first, as `e,x,y`."""
    if not edge.attr["pos"]:
        return None
    tip, *spline = (_point(word, height) for word in edge.attr["pos"].split())
    return [*spline, tip]
