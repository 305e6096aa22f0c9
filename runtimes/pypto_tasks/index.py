"""Finds the regions that overlap a given one, without looking at the others. `c/index.c` is the C form.

Regions of one layout and about one size share a grid. Its first coordinate is the address, and each further one is
the address modulo one of the layout's strides, so column bands lie apart just as row bands do. A region is filed
under the cell of its first byte, and a cell is at least as large as the region.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import Generic, TypeVar

from .regions import Region, overlap

T = TypeVar("T")
Numbers = tuple[int, ...]
Axes = tuple[tuple[int, int], ...]

_ADDRESS_SPACE = 1 << 80
_FEW = 8
"""So many regions are compared one by one, which is quicker than filing them."""


@functools.lru_cache(4096)
def _width(run: int, axes: Axes, modulus: int) -> int:
    """How many consecutive residues hold all of a region's addresses."""
    return run + sum((count - 1) * stride for count, stride in axes if stride % modulus)


class _Grid:
    """Regions of like shape and size, filed in cells by where they start."""

    def __init__(self, moduli: Numbers, shifts: Numbers) -> None:
        self.coordinates = tuple(zip(moduli, shifts, strict=True))
        self.cells: dict[Numbers, set[Region]] = {}
        self.low, self.high = _ADDRESS_SPACE, 0

    def cell_of(self, region: Region) -> Numbers:
        return tuple([region.start % modulus >> shift for modulus, shift in self.coordinates])

    def near(self, region: Region) -> Iterable[set[Region]]:
        start, run, axes = region
        spans, total = [], 1
        for modulus, shift in self.coordinates:
            side, width, around = 1 << shift, _width(run, axes, modulus), (modulus - 1 >> shift) + 1
            first = (start - side + 1) % modulus >> shift
            last = (start + width - 1) % modulus >> shift
            count = around if width + 2 * side > modulus else (last - first) % around + 1
            spans.append((first, count, around))
            total *= count
        if total >= len(self.cells):
            return self.cells.values()
        sides = [[(first + step) % around for step in range(count)] for first, count, around in spans]
        return filter(None, map(self.cells.get, itertools.product(*sides)))


@functools.lru_cache(4096)
def _layout(run: int, axes: Axes) -> tuple[Numbers, Numbers]:
    moduli = (_ADDRESS_SPACE, *(stride for _, stride in axes))
    return moduli, tuple([(_width(run, axes, modulus) - 1).bit_length() for modulus in moduli])


class RegionIndex(Generic[T]):
    """A list of items for each region. Empty regions overlap nothing, and are not kept."""

    def __init__(self) -> None:
        self._items: dict[Region, list[T]] = {}
        self._unfiled: dict[Region, None] = {}
        self._grids: dict[tuple[Numbers, Numbers], _Grid] = {}

    def __getitem__(self, region: Region) -> list[T]:
        return self._items[region]

    def add(self, region: Region, items: Iterable[T]) -> None:
        if not region.run:
            return
        if region not in self._items:
            self._items[region], self._unfiled[region] = [], None
        self._items[region].extend(items)

    def _file(self) -> None:
        """Only when somebody searches: most reads that the checker logs are never looked up."""
        for region in self._unfiled:
            layout = _layout(region.run, region.axes)
            grid = self._grids.get(layout) or self._grids.setdefault(layout, _Grid(*layout))
            grid.cells.setdefault(grid.cell_of(region), set()).add(region)
            grid.low, grid.high = min(grid.low, region.start), max(grid.high, region.start + region.reach)
        self._unfiled.clear()

    def remove(self, region: Region) -> None:
        del self._items[region]
        if region in self._unfiled:
            del self._unfiled[region]
            return
        layout = _layout(region.run, region.axes)
        grid = self._grids[layout]
        cell = grid.cell_of(region)
        grid.cells[cell].remove(region)
        if not grid.cells[cell]:
            del grid.cells[cell]
        if not grid.cells:
            del self._grids[layout]

    def overlapping(self, region: Region) -> list[Region]:
        if len(self._items) <= _FEW:
            return [other for other in self._items if other == region or overlap(region, other)]
        self._file()
        low, high = region.start, region.start + region.reach
        grids = [grid for grid in self._grids.values() if grid.low < high and low < grid.high]
        return [other for grid in grids for cell in grid.near(region) for other in cell if overlap(region, other)]

    def clear(self, region: Region) -> None:
        """Remove all that overlaps the region."""
        for other in self.overlapping(region):
            self.remove(other)
