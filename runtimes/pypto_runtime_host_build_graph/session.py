"""The Python form of `host-build-graph`. Tasks run in submit order once orchestration has ended."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence

import attrs

from pypto_core import ArgDirection, Array, Report, RunOptions, Span, Task
from pypto_tasks import messages
from pypto_tasks.edges import Writers
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import region_of
from pypto_tasks.session import BaseSession

from . import GRAPHS_RECORDED, GRAPHS_REPLAYED
from .recording import Recording, signature

_ALLOCATE, _WRITE, _NEST = messages.UNRECORDABLE


@attrs.define
class _GraphCall:
    """To the rest of the graph a call is one task: its first tasks wait for `entry`, and others wait for its last."""

    first_id: int
    entry: frozenset[int]
    last_tasks: set[int] = attrs.field(factory=set)
    recording: Recording | None = None


class HostBuildGraphSession(BaseSession):
    """Collects the tasks of a run, records and replays its Graph calls, and runs all of it in `finish`."""

    def __init__(self, options: RunOptions, limits: Mapping[str, int]) -> None:
        super().__init__(options, reclaims=False)
        self._limits = limits
        self._tasks: list[Task] = []
        self._indexed = 0
        self._read: RegionIndex[Span | None] = RegionIndex()
        self._written: RegionIndex[Span | None] = RegionIndex()
        self._keys: set[str] = set()
        self._recordings: dict[Hashable, Recording] = {}
        self._replays = 0
        self._call: _GraphCall | None = None

    def allocate(self, size: int, name: str, span: Span | None, *, manual_dep: bool) -> Array:
        if self._call:
            raise messages.unrecordable(_ALLOCATE, span)
        return super().allocate(size, name, span, manual_dep=manual_dep)

    def submit(self, task: Task) -> int:
        if self._call:
            self._check_limit("graph_tasks", self.task_count - self._call.first_id + 1, task.launch.span)
            if self._call.recording:
                self._call.recording.add(task, infer=not self.in_manual_scope)
        else:
            self.rings.take_slot(task.launch.name, task.launch.span)
        self._append(task, infer=True)
        return task.id

    def _append(self, task: Task, *, infer: bool) -> None:
        edges = self.admit(task, infer=infer, otherwise=self._call.entry if self._call else ())
        if self._call:
            self._call.last_tasks -= edges
            self._call.last_tasks.add(task.id)
        self._tasks.append(task)

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        if write and self._call:
            raise messages.unrecordable(_WRITE, span)
        for task in self._tasks[self._indexed :]:
            for view, writes in zip(task.tensors, task.launch.writes, strict=True):
                (self._written if writes else self._read).add(region_of(view), [task.launch.span])
        self._indexed = len(self._tasks)
        for index in (self._written, self._read) if write else (self._written,):
            for region in index.overlapping(region_of(element)):
                raise messages.too_early(name, span, index[region][-1], write=write)

    def call_graph(
        self,
        key: str,
        tensors: Sequence[Array],
        writes: Sequence[bool],
        scalars: Sequence[int | float],
        body: Callable[[], None],
        span: Span | None,
    ) -> None:
        if self._call:
            raise messages.unrecordable(_NEST, span)
        self._keys.add(key)
        self._check_limit("graphs", len(self._keys), span)
        self._check_limit("graph_tensors", len(tensors), span)
        self._check_limit("graph_scalars", len(scalars), span)
        self.rings.take_slot(key, span)

        directions = [ArgDirection.InOut if written else ArgDirection.Input for written in writes]
        boundary = self.tracked(tensors, directions) if self.options.report else []
        outer, self.writers = self.writers, Writers()
        call = self._call = _GraphCall(self.task_count, outer.look_up(boundary))
        form = key, self.in_manual_scope, signature(tensors, writes)
        recording = self._recordings.get(form)
        if recording and recording.replayable:
            self._replays += 1
            for task, infer in recording.replay(tensors, scalars, call.first_id):
                self._append(task, infer=infer)
        else:
            if not recording and len(self._recordings) < self._limits["graphs"]:
                call.recording = self._recordings[form] = Recording(tensors, call.first_id)
            body()
        self.writers, self._call = outer, None
        outer.register(boundary, list(call.last_tasks or call.entry))

    def _check_limit(self, which: str, count: int, span: Span | None) -> None:
        if count > self._limits[which]:
            raise messages.graph_limit(which, self._limits[which], span)

    def finish(self) -> Report:
        # Dropping each task once it has run gives back the memory that only it still holds.
        self._tasks.reverse()
        while self._tasks:
            task = self._tasks.pop()
            if task.run:
                task.run(task)
        report = super().finish().with_section(GRAPHS_RECORDED, len(self._recordings))
        return report.with_section(GRAPHS_REPLAYED, self._replays)
