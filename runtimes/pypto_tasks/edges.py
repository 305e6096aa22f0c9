"""The chip's edges, and the report's list of tasks. `c/edges.c` is the C form of the rule."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from pypto_core import ArgDirection, Launch, TaskRecord

from .index import RegionIndex
from .regions import Region

Argument = tuple[Region, ArgDirection]

_REMEMBERED = 16
"""The tasks of a loop often wait for the same tasks, all those of an earlier loop. They share one set of edges."""


class Writers:
    """Which tasks count as the writers of which views. A write is not held back behind earlier reads."""

    def __init__(self) -> None:
        self._index: RegionIndex[int] = RegionIndex()
        self._unions: dict[Hashable, tuple[frozenset[int], list[list[int]]]] = {}

    def look_up(self, arguments: Iterable[Argument]) -> frozenset[int]:
        """Whom a task waits for. The writers that one of its InOut views covers are forgotten."""
        found: list[list[int]] = []
        for region, direction in arguments:
            if direction in (ArgDirection.Input, ArgDirection.InOut):
                for written in self._index.overlapping(region):
                    found.append(self._index[written])
                    if direction is ArgDirection.InOut and region.covers(written):
                        self._index.remove(written)
        return self._union(found)

    def _union(self, lists: list[list[int]]) -> frozenset[int]:
        """The lists only grow, so their identities and lengths stand for their contents while they are kept."""
        key = tuple([(id(tasks), len(tasks)) for tasks in lists])
        if key not in self._unions:
            if len(self._unions) >= _REMEMBERED:
                self._unions.clear()
            self._unions[key] = frozenset().union(*lists), lists
        return self._unions[key][0]

    def register(self, arguments: Iterable[Argument], tasks: Sequence[int]) -> None:
        for region, direction in arguments:
            if direction in (ArgDirection.OutputExisting, ArgDirection.InOut):
                self._index.add(region, tasks)

    def forget(self, region: Region) -> None:
        self._index.clear(region)


class TaskLog:
    """The launches of a run, by task id. A join is not listed: whoever waits for it inherits its edges."""

    def __init__(self) -> None:
        self.records: list[TaskRecord] = []
        self._places: dict[int, int] = {}
        self._joins: dict[int, Sequence[int]] = {}
        self._resolved: dict[frozenset[int], tuple[tuple[int, ...], tuple[int, ...]]] = {}

    @property
    def launch_ids(self) -> Iterable[int]:
        """Of the tasks in `records`."""
        return self._places.keys()

    def add_join(self, task: int, waits_for: Sequence[int]) -> None:
        self._joins[task] = waits_for

    def add_launch(self, task: int, launch: Launch, blocks: int, waits_for: Iterable[int]) -> tuple[int, ...]:
        """Returns the ids of the launches that it waits for."""
        launches, places = self._resolve(frozenset(waits_for))
        self._places[task] = len(self.records)
        self.records.append(TaskRecord(launch.name, blocks, places, launch.span))
        return launches

    def launches_among(self, tasks: frozenset[int]) -> tuple[int, ...]:
        """The ids of these tasks, with the launches behind each join in its place."""
        return self._resolve(tasks)[0]

    def _resolve(self, waits_for: frozenset[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids of the launches, and their places in `records`."""
        if waits_for not in self._resolved:
            if len(self._resolved) >= _REMEMBERED:
                self._resolved.clear()
            joins = self._joins.keys() & waits_for if self._joins else set()
            ids = sorted(waits_for.difference(joins).union(*map(self._launches_behind, joins)))
            self._resolved[waits_for] = tuple(ids), tuple(map(self._places.__getitem__, ids))
        return self._resolved[waits_for]

    def _launches_behind(self, task: int) -> Sequence[int]:
        seen, pending = {task}, [task]
        while pending:
            unseen = set(self._joins.get(pending.pop(), ())) - seen
            seen |= unseen
            pending += unseen
        self._joins[task] = [other for other in seen if other not in self._joins]
        return self._joins[task]
