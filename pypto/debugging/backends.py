"""Runs a program on two backends, and compares what each task has stored.

Compiled kernels show no tiles. So a run on `sim` first tells which line stores where, and those places are then read
after the same task on each backend.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import NO_TASK, Array, Observation, Op, Program, Session, Site, Span, Task, UnsupportedError, Watcher
from pypto_tasks.regions import address_of, view_at

from ..host.compiled_program import CompiledProgram
from ..ops import primitives as prim
from .gaps import Gap, Lineage, Outcome, StoredLineages, blended
from .replay import Replay, copies_of, parameter_name, written_tensors
from .shadows import Storage, TensorShadows
from .writers import written_by


class _Place(NamedTuple):
    """Some elements of a task's tensor: a view, so many bytes from the start of the tensor at this position."""

    position: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    def in_task(self, task: Task) -> Array:
        tensor = task.tensors[self.position]
        return view_at(address_of(tensor) + self.offset, self.shape, self.strides, self.dtype, owner=tensor)


class _Store(NamedTuple):
    span: Span | None
    site: Site
    storage: Storage


class _TaskOnSim(NamedTuple):
    layout: list[Any]
    reads: list[Storage]
    stores: dict[_Place, _Store]


def _layout(task: Task) -> list[Any]:
    """The strides of unit axes, and of an empty tensor, mean nothing."""
    axes = (zip(tensor.shape, tensor.strides, strict=True) if tensor.size else () for tensor in task.tensors)
    return [task.launch.name, *([axis for axis in each if axis[0] > 1] for each in axes)]


class _Stores(Observation):
    """What each task reads and stores on `sim`."""

    def __init__(self, program: Program, args: Sequence[Any]) -> None:
        self.tasks: list[_TaskOnSim] = []
        self.tensors = TensorShadows(program, args, np.uint8)
        self._written: list[tuple[int, Array]] = []

    def task_starts(self, site: Site, task: Task) -> None:
        self.tasks.append(_TaskOnSim(_layout(task), [self.tensors.storage_of(t) for t in task.tensors if t.size], {}))
        self._written = [(n, tensor) for n, tensor in enumerate(task.tensors) if task.launch.writes[n]]

    def watcher(self, op: Op) -> Watcher | None:
        if op.definition is prim.allocate:
            return lambda site, args, tensor: self.tensors.add(op.result.name, tensor)
        return functools.partial(self._note, op) if op.effects.writes else None

    def _note(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        for tensor, index in written_by(op, args) if site.task != NO_TASK else ():
            view = tensor if op.definition is prim.scatter else tensor[index]
            for position, whole in self._written:
                if np.may_share_memory(whole, view):
                    place = _Place(position, address_of(view) - address_of(whole), view.shape, view.strides, view.dtype)
                    self.tasks[-1].stores[place] = _Store(op.span, site, self.tensors.storage_of(view))
                    break


class _AfterEachTask:
    """A session that calls a function with each task that has run, and with what that task did on `sim`."""

    def __init__(
        self, session: Session, on_sim: Sequence[_TaskOnSim], then: Callable[[Task, _TaskOnSim], None]
    ) -> None:
        self._session, self._on_sim, self._then = session, iter(on_sim), then

    def submit(self, task: Task) -> int:
        number = self._session.submit(task)
        if task.run:
            on_sim = next(self._on_sim, None)
            if on_sim is None or _layout(task)[: len(on_sim.layout)] != on_sim.layout:
                cause = f"the backends part in orchestration: on `sim`, the next task is not this `{task.launch.name}`"
                raise UnsupportedError(cause, task.launch.span, fix="look at the numbers that orchestration reads")
            self._then(task, on_sim)
        return number

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)


class _Comparer:
    """Is told of each task on the reference backend, and then of each on the other."""

    def __init__(self, tolerance: float) -> None:
        self.lineages = StoredLineages()
        self._tolerance = tolerance
        self._references: collections.deque[Array] = collections.deque()
        self._errors: dict[Storage, float] = collections.defaultdict(float)

    def record(self, task: Task, on_sim: _TaskOnSim) -> None:
        self._references.extend(place.in_task(task).copy() for place in on_sim.stores)

    def compare(self, task: Task, on_sim: _TaskOnSim) -> None:
        inherited = [(self._errors[read] ** 2, found) for read in on_sim.reads if (found := self.lineages.get(read))]
        for place, store in on_sim.stores.items():
            gap = Gap.of(place.in_task(task), self._references.popleft())
            if not (error := min(gap.error, 1e6)):
                continue
            own = max(error**2 - sum(weight for weight, _ in inherited), 0.0)
            lineage = blended([*inherited, (own, Lineage({store.span: 1.0}))])
            text = f"in {store.site}, of the tile that this stores, element {gap.worst}"
            lineage = lineage.begun(store.span, text).judged(error, self._tolerance, store.span, text)
            self.lineages.add(store.storage, gap.squares, lineage)
            self._errors[store.storage] = max(self._errors[store.storage], error)


def against_backend(compiled: CompiledProgram, args: Sequence[Any], reference: str, tolerance: float) -> list[Outcome]:
    """Each output of one run on the program's own backend, against that on another."""
    replay, on_sim, theirs, ours = Replay(compiled), copies_of(args), copies_of(args), copies_of(args)
    stores, comparer = _Stores(replay.program, on_sim), _Comparer(tolerance)
    replay.observe(on_sim, stores)
    for backend, copies, then in (
        (reference, theirs, comparer.record),
        (compiled.backend_name, ours, comparer.compare),
    ):
        Replay(compiled, backend).drive(copies, functools.partial(_AfterEachTask, on_sim=stores.tasks, then=then))
    return [
        Outcome(
            parameter_name(compiled.program, n),
            Gap.of(ours[n], theirs[n]),
            comparer.lineages.get(stores.tensors.storage_of(on_sim[n])) if on_sim[n].size else None,
        )
        for n in written_tensors(compiled)
    ]
