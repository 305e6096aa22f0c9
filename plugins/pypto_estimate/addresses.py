"""Addresses that are the same in every run. The host's allocator may hand the same memory out twice, or may not."""

from __future__ import annotations

from typing import NamedTuple

from pypto_core import Array
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region, address_of, layout_of, region_of

_PAST_THE_HOST = 1 << 64


class View(NamedTuple):
    """Where a tensor's elements lie. It keeps no memory alive."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @property
    def region(self) -> Region:
        offset, run, axes = layout_of(self.shape, self.strides, self.itemsize)
        return Region(self.address + offset, run, axes)

    def part(self, ranges: list[range]) -> View:
        """With these indices along each axis."""
        moved = sum(indices.start * stride for indices, stride in zip(ranges, self.strides, strict=True))
        return self._replace(address=self.address + moved, shape=tuple(map(len, ranges)))


class Addresses:
    """Each created tensor gets a place that no other has had. The call's arguments keep theirs."""

    def __init__(self) -> None:
        self._shifts: RegionIndex[int] = RegionIndex()
        self._unused = _PAST_THE_HOST

    def note_allocation(self, memory: Array) -> None:
        region = region_of(memory)
        self._shifts.clear(region)
        self._shifts.add(region, [self._unused - region.start])
        self._unused += region.run

    def view_of(self, tensor: Array) -> View:
        address = address_of(tensor)
        owners = self._shifts.overlapping(Region(address, 1))
        shift = self._shifts[owners[0]][0] if owners else 0
        return View(address + shift, tensor.shape, tensor.strides, tensor.itemsize)
