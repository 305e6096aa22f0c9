"""Happens-before: between tasks by the chip's edges, and within a task by barriers and pipes."""

from __future__ import annotations

import bisect
import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from pypto_core import Op

from ..strands import Strand

_LINKS_TRIED = 32


class TaskOrder:
    """Whether an earlier task is an ancestor of the current one.

    Tasks are laid in chains, each task after one that it waits for, so reaching any later link of a chain settles
    the question. The search goes backwards, newest first, and is resumed by the next question about the same task.
    """

    def __init__(self) -> None:
        self._edges: dict[int, Sequence[int]] = {}
        self._chain: dict[int, int] = {}
        self._tails: set[int] = set()
        self._descendant: dict[int, int] = {}
        self.current = -1
        self._frontier: list[int] = []
        self._visited: set[int] = set()
        self._followed: set[int] = set()  # the identities of the lists of edges that the search has been through
        self._reached: dict[int, int] = {}  # by chain: its latest link that is known to be an ancestor
        self._ended: dict[int, int] = {}
        """The tasks that orchestration has waited for and their ancestors, each with the next that it submitted."""

    def add(self, task: int, waits_for: Sequence[int]) -> None:
        """It takes constant time. `waits_for` is best in rising order, and one object for tasks with the same edges."""
        self._edges[task] = waits_for
        link = max((other for other in waits_for[-_LINKS_TRIED:] if other in self._tails), default=None)
        self._tails.discard(link)
        self._tails.add(task)
        self._chain[task] = task if link is None else self._chain[link]
        self.turn_to(task)

    def turn_to(self, task: int) -> None:
        """Make it the current one. Only on several ranks does a task go on after another has run."""
        has_other_ancestors = self._edges.get(self.current) is not self._edges[task]
        self.current = task
        if has_other_ancestors:
            self._frontier, self._visited, self._reached, self._followed = [-task], set(), {}, set()

    def _visit(self, tasks: Sequence[int]) -> None:
        if id(tasks) in self._followed:
            return
        self._followed.add(id(tasks))
        for task in tasks:
            if task not in self._visited and task in self._chain:
                self._visited.add(task)
                heapq.heappush(self._frontier, -task)
                self._reached[self._chain[task]] = max(task, self._reached.get(self._chain[task], -1))

    def _is_waited_for(self, task: int) -> bool:
        edges = self._edges[self.current]
        place = bisect.bisect_left(edges, task)
        return place < len(edges) and edges[place] == task

    def _is_reached(self, task: int) -> bool:
        return self._reached.get(self._chain[task], -1) >= task

    def await_all(self, tasks: Iterable[int], next_task: int) -> None:
        """Orchestration waits for these, so they and their ancestors precede every task from the next one on."""
        pending, followed = set(tasks).difference(self._ended), set()
        while pending:
            task = pending.pop()
            self._ended[task] = next_task
            edges = self._edges.get(task, ())
            if id(edges) not in followed:
                followed.add(id(edges))
                pending |= set(edges).difference(self._ended)

    def has_ended(self, task: int) -> bool:
        return task in self._ended

    def waiters_of(self, tasks: frozenset[int]) -> list[int]:
        """The tasks that have an edge to one of these."""
        first = min(tasks, default=self.current)
        later = itertools.takewhile(lambda task: task > first, reversed(self._edges))
        return [task for task in later if task not in self._ended and not tasks.isdisjoint(self._edges[task])]

    def precedes(self, task: int) -> bool:
        if task in self._ended and self._ended[task] <= self.current:
            return True
        if self._is_waited_for(task):
            self._descendant.setdefault(task, self.current)
            return True
        shortcut = self._descendant.get(task, task)
        while not (self._is_reached(task) or self._is_reached(shortcut)):
            if not self._frontier or -self._frontier[0] <= task:
                return False
            self._visit(self._edges[-heapq.heappop(self._frontier)])
        if shortcut == task or not self._is_reached(shortcut):
            self._descendant[task] = self.current
        return True


class Lane(NamedTuple):
    """One of the two vector cores of a block, as its strand runs it."""

    number: int
    meetings: int
    """How often a tile has gone to the cube and another has come back, which orders the two lanes."""
    region: object = None
    """Stands for one run of a `split_aiv` region that is a loop over the lanes."""


@attrs.define(eq=False)
class WatchedStrand(Strand):
    """A strand with a vector clock. `lane` is set while it runs what one lane of a `split_aiv` region does."""

    task: int = 0
    launch: Op | None = None
    time: int = 0
    known: dict[Strand, int] = attrs.field(factory=dict)
    lane: Lane | None = None
    lane_meetings: int = 0
    dispatch: int = 0
    rank: int | None = None

    def shares_task_with(self, other: WatchedStrand) -> bool:
        return self.task == other.task and self.dispatch == other.dispatch

    def moment(self) -> int:
        """On several ranks: the number by which clocks know what it does now."""
        return 0

    def side_by_side(self, loop: Op, indices: range) -> Iterable[int]:
        # A kernel runs its own `pl.parallel` loops in order.
        return self._lanes(indices) if loop["kind"] == "lanes" else indices

    def _lanes(self, indices: range) -> Iterator[int]:
        region, outer = object(), self.lane
        for index in indices:
            self.lane = Lane(index, self.lane_meetings, region)
            yield index
        self.lane = outer

    def enter_lane(self, number: int | None) -> None:
        self.lane = None if number is None else Lane(number, self.lane_meetings)

    def meet_lanes(self) -> None:
        self.lane_meetings += 1
        if self.lane:
            self.lane = self.lane._replace(meetings=self.lane_meetings)

    def signal(self) -> Any:
        self.time += 1
        return {**self.known, self: self.time - 1}

    def resume(self, signals: list[Any]) -> None:
        for signal in signals:
            for strand, time in signal.items():
                if time > self.known.get(strand, -1):
                    self.known[strand] = time
