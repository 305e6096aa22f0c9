"""A recorded call of a Graph function. A replay patches boundary addresses and passed-through scalars, and no more."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence

import attrs

from pypto_core import Array, Task
from pypto_tasks.regions import address_of, common_bytes, region_of, view_at

Binding = tuple[int, int] | None
"""A boundary tensor and a frozen byte offset into it. An empty view needs none."""


def _identity(view: Array) -> Hashable:
    return address_of(view), view.shape, view.strides, view.dtype


def signature(tensors: Sequence[Array], writes: Sequence[bool]) -> Hashable:
    """What must be equal in two calls for one to be a replay of the other."""
    ties = []
    filled = [
        (n, region, region.start + region.reach) for n, region in enumerate(map(region_of, tensors)) if region.run
    ]
    for (i, a, a_end), (j, b, b_end) in itertools.combinations(filled, 2):
        if a.start < b_end and b.start < a_end and (a == b or ((writes[i] or writes[j]) and common_bytes(a, b))):
            ties.append((i, j, b.start - a.start))
    return tuple((view.shape, view.strides if view.size else (), view.dtype) for view in tensors), tuple(ties)


def _rebased(view: Array, binding: Binding, tensors: Sequence[Array]) -> Array:
    if binding is None:
        return view
    tensor, offset = tensors[binding[0]], binding[1]
    if (offset, view.shape, view.strides, view.dtype) == (0, tensor.shape, tensor.strides, tensor.dtype):
        return tensor
    return view_at(address_of(tensor) + offset, view.shape, view.strides, view.dtype, owner=tensor)


class Recording:
    """The tasks of one Graph call, with each view tied to the boundary tensor that it lies in."""

    def __init__(self, boundary: Sequence[Array], first_id: int) -> None:
        self.replayable = True
        """False once a task's view could belong to either of two boundary tensors."""
        self._first_id = first_id
        self._boundary = boundary
        self._places = {_identity(view): n for n, view in reversed(list(enumerate(boundary)))}
        self._steps: list[tuple[Task, list[Binding], bool]] = []

    def add(self, task: Task, *, infer: bool) -> None:
        self._steps.append((task, [self._bind(view) for view in task.tensors], infer))

    def _bind(self, view: Array) -> Binding:
        if not view.size:
            return None
        if (place := self._places.get(_identity(view))) is not None:
            return place, 0
        region = region_of(view)
        containers = [n for n, tensor in enumerate(self._boundary) if region_of(tensor).covers(region)]
        if len(containers) != 1:
            self.replayable = False
            return None
        return containers[0], address_of(view) - address_of(self._boundary[containers[0]])

    def replay(
        self, tensors: Sequence[Array], scalars: Sequence[int | float], first_id: int
    ) -> Iterator[tuple[Task, bool]]:
        """Each patched task, and whether its edges are inferred."""
        for task, bindings, infer in self._steps:
            patched = list(task.scalars)
            for place, source in enumerate(task.launch.scalar_sources):
                if source is not None:
                    patched[place] = scalars[source]
            views = [_rebased(view, binding, tensors) for view, binding in zip(task.tensors, bindings, strict=True)]
            deps = [other - self._first_id + first_id for other in task.deps if other >= self._first_id]
            yield attrs.evolve(task, tensors=views, scalars=patched, deps=deps), infer
