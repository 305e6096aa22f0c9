"""The bytes that a strided view occupies, and how many of them two views share. `c/regions.c` is the C form."""

from __future__ import annotations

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
        return self.run + sum((count - 1) * stride for count, stride in self.axes)

    @property
    def size(self) -> int:
        return self.run * math.prod(count for count, _ in self.axes)

    def row(self, number: int) -> Region:
        return Region(self.start + number * self.axes[0][1], self.run, self.axes[1:])

    def covers(self, other: Region) -> bool:
        return common_bytes(self, other) == other.size


def address_of(view: Array) -> int:
    return int(view.__array_interface__["data"][0])


class _Window:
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
    start = address_of(view)
    if not view.size:
        return Region(start, 0)
    moving = [(stride, count) for stride, count in zip(view.strides, view.shape, strict=True) if count > 1]
    start += sum((count - 1) * stride for stride, count in moving if stride < 0)
    run = reach = view.itemsize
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
