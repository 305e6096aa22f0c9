"""Which earlier tasks a task's data needs. The chip goes by whole views, and this by what the kernels can touch."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from pypto.ops.footprints import Band, Footprint, footprints
from pypto_core import Function
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region, overlap

from .addresses import View
from .recording import RecordedTask

Touch = tuple[Region, bool]
"""Some bytes, and whether they are written."""


def _indices(band: Band | None, size: int, blocks: int) -> range:
    """Of all blocks together."""
    if band is None:
        return range(size)
    last = band.step * max(blocks - 1, 0)
    return range(max(0, band.start + min(0, last)), min(size, band.stop + max(0, last)))


def _touch(view: View, footprint: Footprint, blocks: int) -> Touch:
    if len(footprint.bands) == len(view.shape):
        view = view.part([_indices(band, n, blocks) for band, n in zip(footprint.bands, view.shape, strict=True)])
    return view.region, footprint.is_written


class Needs:
    """Tasks are named by their places. `kernels` are the lowered functions that they run."""

    def __init__(self, tasks: Sequence[RecordedTask], kernels: Mapping[str, Function]) -> None:
        self._tasks, self._kernels = tasks, kernels
        self._footprints = functools.cache(self._footprints_of)

    def _footprints_of(self, name: str, scalars: tuple[int | float, ...]) -> list[Footprint | None]:
        kernel = self._kernels[name]
        given = zip((param for param in kernel.params if not param.is_tensor), scalars, strict=False)
        found = footprints(kernel, {param: number for param, number in given if type(number) is int})
        return [found.get(param) for param in kernel.params if param.is_tensor]

    def _touches(self, number: int) -> list[Touch]:
        task = self._tasks[number]
        known = self._footprints(task.ran.kernel, tuple(task.scalars))
        pairs = zip(task.views, known, strict=False)
        of_predicate = [(view.region, False) for view in task.views[len(known) :]]
        return [*(_touch(view, footprint, task.ran.blocks) for view, footprint in pairs if footprint), *of_predicate]

    def share_data(self, earlier: int, later: int) -> bool:
        """Whether one writes what the other touches."""
        theirs = self._touches(earlier)
        return any(
            (writes or other_writes) and overlap(region, other)
            for region, writes in self._touches(later)
            for other, other_writes in theirs
        )

    @functools.cached_property
    def of_each_task(self) -> list[set[int]]:
        """Enough of the earlier tasks that share data with it: the others come before one of these."""
        readers: RegionIndex[int] = RegionIndex()
        writers: RegionIndex[int] = RegionIndex()
        found = []
        for number in range(len(self._tasks)):
            touches, needed = self._touches(number), set[int]()
            for region, writes in touches:
                for index in (writers, readers) if writes else (writers,):
                    for other in index.overlapping(region):
                        needed.update(index[other])
                        if writes and region.covers(other):
                            index.remove(other)
            for region, writes in touches:
                (writers if writes else readers).add(region, [number])
            found.append(needed)
        return found
