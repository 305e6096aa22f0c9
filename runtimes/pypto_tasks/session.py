"""The part of a `Session` that does not depend on when tasks run: scopes, memory, ids and the chip's edges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np

from pypto_core import ArgDirection, Array, Report, RunOptions, Span, Task

from . import messages
from .edges import Argument, TaskLog, Writers
from .index import RegionIndex
from .options import HEAP_PEAK_BYTES
from .regions import region_of
from .rings import Rings


@attrs.define
class _Scope:
    """An open scope, and the buffers that die with it."""

    manual: bool
    buffers: list[Array] = attrs.field(factory=list)


class BaseSession:
    """A subclass says when tasks run, by defining `submit` (which calls `admit`) and `access`."""

    def __init__(self, options: RunOptions, *, reclaims: bool) -> None:
        self.options = options
        self.rings = Rings(options, reclaims=reclaims)
        self.writers = Writers()
        self.task_count = 0
        self.newest_edges: frozenset[int] = frozenset()
        """For a report: the edges of the task that was admitted last, in which a join counts as one task."""
        self._log = TaskLog()
        self._scopes = [_Scope(manual=False)]
        self._untracked: RegionIndex[None] = RegionIndex()

    def allocate(self, size: int, name: str, span: Span | None, *, manual_dep: bool) -> Array:
        """Memory from the heap's ring for the open scope."""
        self.rings.take_bytes(size, name, span)
        try:
            buffer = np.zeros(size, np.uint8)
        except MemoryError:
            raise messages.bad_allocation(name, size, span) from None
        if self.options.report:
            self._scopes[-1].buffers.append(buffer)
            if manual_dep:
                self._untracked.add(region_of(buffer), ())
        return buffer

    def open_scope(self, span: Span | None, *, manual: bool) -> None:
        """As `Session.open_scope`."""
        self.rings.open_scope(span)
        self._scopes.append(_Scope(manual or self.in_manual_scope))

    def close_scope(self) -> None:
        """As `Session.close_scope`."""
        self.rings.close_scope()
        # The next allocation may get these addresses, and must not inherit their edges.
        for region in map(region_of, self._scopes.pop().buffers):
            self.writers.forget(region)
            self._untracked.clear(region)

    @property
    def in_manual_scope(self) -> bool:
        return self._scopes[-1].manual

    def tracked(self, tensors: Sequence[Array], directions: Iterable[ArgDirection]) -> list[Argument]:
        """The arguments that take part in edges."""
        if self.in_manual_scope:
            return []
        arguments = zip(map(region_of, tensors), directions, strict=True)
        return [(region, direction) for region, direction in arguments if not self._untracked.overlapping(region)]

    def admit(self, task: Task, *, infer: bool = True, otherwise: Iterable[int] = ()) -> frozenset[int]:
        """Give a task its id and, for a report, its edges: `otherwise`, if it has no others. Returns its own edges."""
        task.id = self.task_count
        self.task_count += 1
        if not self.options.report:
            return frozenset()
        arguments = self.tracked(task.tensors, task.launch.directions) if infer else []
        edges = self.writers.look_up(arguments)
        if task.deps:
            edges |= {other for other in task.deps if 0 <= other < task.id}
        self.writers.register(arguments, (task.id,))
        self.newest_edges = edges
        waits_for = edges or frozenset(otherwise)
        if task.run:
            task.waits_for = self._log.add_launch(task.id, task.launch, task.blocks, waits_for)
            if task.deps:
                task.declared = self._log.launches_among(edges.intersection(task.deps))
        else:
            task.waits_for = sorted(waits_for)
            self._log.add_join(task.id, task.waits_for)
        return edges

    def call_graph(
        self,
        key: str,
        tensors: Sequence[Array],
        writes: Sequence[bool],
        scalars: Sequence[int | float],
        body: Callable[[], None],
        span: Span | None,
    ) -> None:
        """Runs the body. A runtime that records graphs overrides this."""
        body()

    def finish(self) -> Report:
        """The report. Call it once every task has ended."""
        return Report(tuple(self._log.records)).with_section(HEAP_PEAK_BYTES, self.rings.heap_peak_bytes)
