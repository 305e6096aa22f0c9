"""The chip's edges, and the report's list of tasks. `c/edges.c` is the C form of the rule."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pypto_core import ArgDirection, Launch, TaskRecord

from .index import RegionIndex
from .regions import Region

Argument = tuple[Region, ArgDirection]


class Writers:
    """Which tasks count as the writers of which views. A write is not held back behind earlier reads."""

    def __init__(self) -> None:
        self._index: RegionIndex[int] = RegionIndex()

    def look_up(self, arguments: Iterable[Argument]) -> set[int]:
        """Whom a task waits for. The writers that one of its InOut views covers are forgotten."""
        found: set[int] = set()
        for region, direction in arguments:
            if direction in (ArgDirection.Input, ArgDirection.InOut):
                for written in self._index.overlapping(region):
                    found.update(self._index[written])
                    if direction is ArgDirection.InOut and region.covers(written):
                        self._index.remove(written)
        return found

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

    def add_join(self, task: int, waits_for: Sequence[int]) -> None:
        self._joins[task] = waits_for

    def add_launch(self, task: int, launch: Launch, blocks: int, waits_for: Iterable[int]) -> tuple[int, ...]:
        """Returns the ids of the launches that it waits for."""
        launches = sorted({found for other in waits_for for found in self._launches_behind(other)})
        self._places[task] = len(self.records)
        self.records.append(TaskRecord(launch.name, blocks, tuple(self._places[n] for n in launches), launch.span))
        return tuple(launches)

    def _launches_behind(self, task: int) -> Sequence[int]:
        if task not in self._joins:
            return (task,)
        seen, pending = {task}, [task]
        while pending:
            unseen = set(self._joins.get(pending.pop(), ())) - seen
            seen |= unseen
            pending += unseen
        self._joins[task] = [other for other in seen if other not in self._joins]
        return self._joins[task]
