"""The bytes that a strided view occupies, and how many of them two views share. `c/regions.c` is the C form."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Array


class Region(NamedTuple):
    """`run` bytes at `start`, repeated along `axes`: (count, stride) pairs, widest first, that never interleave."""

    start: int
    run: int
    axes: tuple[tuple[int, int], ...] = ()

    @property
    def reach(self) -> int:
        """From the first byte to just past the last."""
        reach = self.run
        for count, stride in self.axes:
            reach += (count - 1) * stride
        return reach

    @property
    def size(self) -> int:
        return self.run * math.prod(count for count, _ in self.axes)

    def row(self, number: int) -> Region:
        return Region(self.start + number * self.axes[0][1], self.run, self.axes[1:])

    def covers(self, other: Region) -> bool:
        return self == other or common_bytes(self, other) == other.size


def address_of(view: Array) -> int:
    """The first field of NumPy's C struct. `__array_interface__` takes ten times as long."""
    return ctypes.c_size_t.from_address(id(view) + object.__basicsize__).value


class _Window:
    """Lets NumPy see a stretch of memory, and keeps its owner alive."""

    def __init__(self, interface: dict[str, object], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def view_at(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any], *, owner: Array | None
) -> Array:
    """A view of memory that `owner` holds, and which keeps it alive."""
    data = address, owner is not None and not owner.flags.writeable
    interface = {"version": 3, "data": data, "shape": shape, "strides": strides, "typestr": f"|V{dtype.itemsize}"}
    return np.asarray(_Window(interface, owner)).view(dtype)


def region_of(view: Array) -> Region:
    """An empty view has a run of 0. Axes that interleave, as a sliding window's do, count as solid."""
    offset, run, axes = layout_of(view.shape, view.strides, view.itemsize)
    return Region(address_of(view) + offset, run, axes)


@functools.lru_cache(4096)
def layout_of(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Region:
    """The region of such a view at address 0."""
    if 0 in shape:
        return Region(0, 0)
    moving = [(stride, count) for stride, count in zip(strides, shape, strict=True) if count > 1]
    start = sum((count - 1) * stride for stride, count in moving if stride < 0)
    run = reach = itemsize
    axes: list[tuple[int, int]] = []
    for stride, count in sorted((abs(stride), count) for stride, count in moving if stride):
        wider = reach + (count - 1) * stride
        if stride < reach or (stride == reach and not axes):
            run, axes = wider, []
        elif axes and stride == axes[0][0] * axes[0][1]:
            axes[0] = (axes[0][0] * count, axes[0][1])
        else:
            axes.insert(0, (count, stride))
        reach = wider
    return Region(start, run, tuple(axes))


def common_bytes(a: Region, b: Region) -> int:
    """Exact. It takes a few steps for views of one layout, and at worst one step per row otherwise."""
    if not a.axes and not b.axes:
        return max(0, min(a.start + a.run, b.start + b.run) - max(a.start, b.start))
    if not a.axes or (b.axes and b.axes[0][1] > a.axes[0][1]):
        a, b = b, a
    count, stride = a.axes[0]
    gap = b.start - a.start
    if b.axes and b.axes[0][1] == stride:
        # Row n of `b` can meet only rows n + shift and n + shift + 1 of `a`, and meets them alike for every n.
        shifts = (gap // stride, gap // stride + 1)
        pairs = [(shift, min(count, b.axes[0][0] + shift) - max(0, shift)) for shift in shifts]
        return sum(rows * common_bytes(a.row(shift), b.row(0)) for shift, rows in pairs if rows > 0)
    if not b.axes and gap <= 0 and gap + b.run >= a.reach:
        return a.size
    rows = range(max(0, gap // stride), min(count, (gap + b.reach - 1) // stride + 1))
    return sum(common_bytes(a.row(number), b) for number in rows)


def overlap(a: Region, b: Region) -> bool:
    gap = b.start - a.start
    return (gap < a.reach if gap >= 0 else -gap < b.reach) and _overlap_at(gap, a[1:], b[1:])


@functools.lru_cache(1 << 14)
def _overlap_at(gap: int, a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    """Loops ask about the same layouts at the same distances, again and again."""
    return common_bytes(Region(0, *a), Region(gap, *b)) > 0
