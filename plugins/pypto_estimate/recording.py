"""What a run does, as far as its time on the chip depends on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pypto.run_page.record import RanTask
from pypto_core import Array, Session, Span, Task
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region, region_of

from .kernels import KernelModel, Traces


class RecordedTask(NamedTuple):
    """One task that has run."""

    model: KernelModel
    span: Span | None
    blocks: Sequence[Traces]
    regions: Sequence[Region]
    """Of each of its tensors."""
    deps: Sequence[int]
    """Places among the recorded tasks."""
    awaited: Sequence[int]
    """Those of them whose results orchestration has read since the task before."""
    ran: RanTask


class RecordingSession:
    """A runtime's session, in which each task is traced once it has run."""

    def __init__(self, session: Session, models: Mapping[str, KernelModel]) -> None:
        self._session, self._models = session, models
        self.tasks: list[RecordedTask] = []
        self._places: dict[int, int] = {}
        self._written: RegionIndex[int] = RegionIndex()
        self._awaited: set[int] = set()

    def submit(self, task: Task) -> int:
        if run := task.run:
            task.run = lambda given: self._run(run, given)
        return self._session.submit(task)

    def _run(self, run: Callable[[Task], None], task: Task) -> None:
        run(task)
        model, regions = self._models[task.launch.name], list(map(region_of, task.tensors))
        deps = [self._places[earlier] for earlier in task.waits_for]
        self._places[task.id] = len(self.tasks)
        for region, writes in zip(regions, task.launch.writes, strict=True):
            if writes:
                self._written.add(region, [len(self.tasks)])
        awaited, ran = sorted(self._awaited), RanTask.of(task)
        self.tasks.append(RecordedTask(model, task.launch.span, model.traces(task), regions, deps, awaited, ran))
        self._awaited.clear()

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        self._session.access(element, name, span, write=write)
        for region in self._written.overlapping(region_of(element)):
            self._awaited.update(self._written[region])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)
