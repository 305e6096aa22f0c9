"""The task graph with its loops folded: the tasks of one launch are one box."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypto_core import Span

from .record import RanTask

MOST_LAUNCHES = 300
"""Past this, the kernels that one line launches share a box: a helper's, say, that is inlined for every layer."""


class Edge(NamedTuple):
    """From one box to another."""

    source: int
    target: int
    is_declared: bool


class Box(NamedTuple):
    """`kernel` is the first that it launches."""

    kernel: str
    span: Span | None


def boxes_of(tasks: Sequence[RanTask]) -> tuple[list[Box], list[int]]:
    """The boxes, and the place of each task's."""
    launches = dict.fromkeys(Box(task.kernel, task.span) for task in tasks)
    firsts: dict[object, Box] = {}
    box_of = {box: firsts.setdefault(box.span if len(launches) > MOST_LAUNCHES else box, box) for box in launches}
    places = {box: place for place, box in enumerate(firsts.values())}
    return list(places), [places[box_of[Box(task.kernel, task.span)]] for task in tasks]


def edges_of(tasks: Sequence[RanTask], box_of: Mapping[int, int]) -> collections.Counter[Edge]:
    """How many edges between tasks each stands for. `box_of` goes by a task's id."""
    # The tasks of a loop often share one long list of edges, which is then gone through once.
    alike: dict[tuple[int, int, int], list[RanTask]] = collections.defaultdict(list)
    for task in tasks:
        alike[box_of[task.id], id(task.waits_for), id(task.declared)].append(task)
    edges: collections.Counter[Edge] = collections.Counter()
    for (target, _, _), group in alike.items():
        declared = set(group[0].declared)
        ends = collections.Counter((box_of[n], n in declared) for n in group[0].waits_for if n in box_of)
        for (source, is_declared), count in ends.items():
            edges[Edge(source, target, is_declared)] += count * len(group)
    return edges


def steps_of(tasks: Sequence[RanTask]) -> list[int]:
    """For each task, the length of the longest chain that it waits for."""
    steps: dict[int, int] = {}
    after: dict[int, int] = {}
    for task in tasks:
        if id(task.waits_for) not in after:
            after[id(task.waits_for)] = max((steps[n] + 1 for n in task.waits_for if n in steps), default=0)
        steps[task.id] = after[id(task.waits_for)]
    return list(steps.values())
