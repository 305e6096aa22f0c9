"""What a run does, as far as its time on the chip depends on it."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from pypto.run_page.record import RanTask
from pypto_core import Array, Session, Span, Task
from pypto_tasks.index import RegionIndex

from .addresses import Addresses, View
from .kernels import KernelModel, Traces


class RecordedTask(NamedTuple):
    """One task that has run."""

    model: KernelModel
    span: Span | None
    blocks: Sequence[Traces]
    views: Sequence[View]
    """Of each of its tensors."""
    scalars: Sequence[int | float]
    deps: Sequence[int]
    """Places among the recorded tasks."""
    awaited: Sequence[int]
    """Those of them whose results orchestration has read since the task before."""
    fills: Sequence[tuple[Span | None, int]]
    """The line and the bytes of each tensor that has been created with an `init_value` since then."""
    ran: RanTask


class RecordingSession:
    """A runtime's session, in which each task is traced once it has run. `filling` are the lines with `init_value`."""

    def __init__(
        self,
        session: Session,
        models: Mapping[str, KernelModel],
        filling: Container[Span | None],
        *,
        runs_kernels: bool,
    ) -> None:
        self._session, self._models, self._filling, self._runs_kernels = session, models, filling, runs_kernels
        self.tasks: list[RecordedTask] = []
        self._addresses = Addresses()
        self._places: dict[int, int] = {}
        self._written: RegionIndex[int] = RegionIndex()
        self._awaited: set[int] = set()
        self._fills: list[tuple[Span | None, int]] = []

    def allocate(self, size: int, name: str, span: Span | None, *, manual_dep: bool) -> Array:
        memory = self._session.allocate(size, name, span, manual_dep=manual_dep)
        self._addresses.note_allocation(memory)
        if span in self._filling:
            self._fills.append((span, size))
        return memory

    def submit(self, task: Task) -> int:
        if run := task.run:
            task.run = lambda given: self._run(run, given)
        return self._session.submit(task)

    def _run(self, run: Callable[[Task], None], task: Task) -> None:
        if self._runs_kernels:
            run(task)
        model, views = self._models[task.launch.name], list(map(self._addresses.view_of, task.tensors))
        deps = [self._places[earlier] for earlier in task.waits_for]
        self._places[task.id] = len(self.tasks)
        for view, writes in zip(views, task.launch.writes, strict=True):
            if writes:
                self._written.add(view.region, [len(self.tasks)])
        blocks, awaited, ran = model.traces(task), sorted(self._awaited), RanTask.of(task)
        self.tasks.append(
            RecordedTask(model, task.launch.span, blocks, views, task.scalars, deps, awaited, self._fills, ran)
        )
        self._awaited, self._fills = set(), []

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        self._session.access(element, name, span, write=write)
        for region in self._written.overlapping(self._addresses.view_of(element).region):
            self._awaited.update(self._written[region])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)
