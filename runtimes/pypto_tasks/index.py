"""Finds the regions that overlap a given one, without looking at the others. `c/index.c` is the C form.

Regions of one layout and about one size share a grid. Its first coordinate is the address, and each further one is
the address modulo one of the layout's strides, so column bands lie apart just as row bands do. A region is filed
under the cell of its first byte, and a cell is at least as large as the region.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Generic, TypeVar

from .regions import Region, common_bytes

T = TypeVar("T")
Numbers = tuple[int, ...]

_ADDRESS_SPACE = 1 << 80


def _width(region: Region, modulus: int) -> int:
    """How many consecutive residues hold all of the region's addresses."""
    return region.run + sum((count - 1) * stride for count, stride in region.axes if stride % modulus)


class _Grid:
    def __init__(self, moduli: Numbers, shifts: Numbers) -> None:
        self.coordinates = tuple(zip(moduli, shifts, strict=True))
        self.cells: dict[Numbers, set[Region]] = {}
        self.low, self.high = _ADDRESS_SPACE, 0

    def cell_of(self, region: Region) -> Numbers:
        return tuple([region.start % modulus >> shift for modulus, shift in self.coordinates])

    def near(self, region: Region) -> Iterable[set[Region]]:
        spans = []
        for modulus, shift in self.coordinates:
            side, width, around = 1 << shift, _width(region, modulus), (modulus - 1 >> shift) + 1
            first = (region.start - side + 1) % modulus >> shift
            last = (region.start + width - 1) % modulus >> shift
            spans.append((first, around if width + 2 * side > modulus else (last - first) % around + 1, around))
        if math.prod(count for _, count, _ in spans) >= len(self.cells):
            return self.cells.values()
        sides = [[(first + step) % around for step in range(count)] for first, count, around in spans]
        return [self.cells[cell] for cell in itertools.product(*sides) if cell in self.cells]


def _layout(region: Region) -> tuple[Numbers, Numbers]:
    moduli = (_ADDRESS_SPACE, *(stride for _, stride in region.axes))
    return moduli, tuple([(_width(region, modulus) - 1).bit_length() for modulus in moduli])


class RegionIndex(Generic[T]):
    """A list of items for each region. Empty regions overlap nothing, and are not kept."""

    def __init__(self) -> None:
        self._items: dict[Region, list[T]] = {}
        self._grids: dict[tuple[Numbers, Numbers], _Grid] = {}

    def __getitem__(self, region: Region) -> list[T]:
        return self._items[region]

    def add(self, region: Region, items: Iterable[T]) -> None:
        if not region.run:
            return
        if region not in self._items:
            layout = _layout(region)
            grid = self._grids.get(layout) or self._grids.setdefault(layout, _Grid(*layout))
            grid.cells.setdefault(grid.cell_of(region), set()).add(region)
            grid.low, grid.high = min(grid.low, region.start), max(grid.high, region.start + region.reach)
        self._items.setdefault(region, []).extend(items)

    def remove(self, region: Region) -> None:
        del self._items[region]
        layout = _layout(region)
        grid = self._grids[layout]
        cell = grid.cell_of(region)
        grid.cells[cell].remove(region)
        if not grid.cells[cell]:
            del grid.cells[cell]
        if not grid.cells:
            del self._grids[layout]

    def overlapping(self, region: Region) -> list[Region]:
        low, high = region.start, region.start + region.reach
        grids = [grid for grid in self._grids.values() if grid.low < high and low < grid.high]
        return [other for grid in grids for cell in grid.near(region) for other in cell if common_bytes(region, other)]

    def clear(self, region: Region) -> None:
        """Remove all that overlaps the region."""
        for other in self.overlapping(region):
            self.remove(other)
