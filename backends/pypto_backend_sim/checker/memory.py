"""What the checker knows of each buffer: who accessed it, and which bytes nobody has written.

A buffer's shadow has one byte per byte. 0 is sound data, and any other number is an `Origin` of garbage.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pypto.findings import Severity
from pypto_core import Array, Op, Span
from pypto_core.forking import cached_property
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region, address_of, layout_of, region_of

from .races import Access, History

UNTOUCHED = 255
"""In the shadow of an `Out` parameter: not written yet. Read, it becomes that parameter's origin."""


def bits(array: Array) -> Array:
    """The elements as unsigned words, in which even a NaN equals itself."""
    return array.view(f"u{array.itemsize}")


class Origin(NamedTuple):
    """A place where garbage comes from."""

    name: str
    span: Span | None
    note: str
    severity: Severity = "error"
    """A warning where the chip may well have a sound value."""


class Origins:
    """Numbers the places where garbage comes from."""

    def __init__(self) -> None:
        self._numbers: dict[Origin, int] = {}
        self._listed = [Origin("", None, "")]

    def number(self, origin: Origin) -> int:
        if origin not in self._numbers:
            if len(self._listed) < UNTOUCHED:
                is_last = len(self._listed) == UNTOUCHED - 1
                self._listed.append(
                    Origin("one of many buffers", None, "there are too many to tell") if is_last else origin
                )
            self._numbers[origin] = len(self._listed) - 1
        return self._numbers[origin]

    def __getitem__(self, number: int) -> Origin:
        return self._listed[number]


@attrs.define(eq=False)
class Buffer:
    """One allocation, or the arguments that share a stretch of memory."""

    name: str
    start: int
    size: int
    can_change: bool = True
    is_output: bool = False
    is_created: bool = False
    """By orchestration. Otherwise it is the caller's."""
    line_offset: int = 0
    """Where it starts in a cache line of the chip. Only a window can start within one."""
    cached_lines: RegionIndex[Access] | None = None
    """The latest scalar stores into each cache line."""
    shadow: Array | None = None
    """None while all of it is sound."""
    own_origin: int = 0
    history: History = attrs.field(factory=History)
    garbage_stores: dict[Op, dict[Region, tuple[View, tuple[slice, ...]]]] = attrs.field(factory=dict)
    """For an output: where each op has written garbage."""


class View:
    """A tensor as a kernel sees it."""

    def __init__(self, array: Array, buffer: Buffer) -> None:
        self.array, self.buffer = array, buffer
        self.address = address_of(array)
        self.region = region_of(array)

    def region_at(self, box: tuple[slice, ...]) -> Region:
        start, shape, strides = self.address, [], self.array.strides
        for part, stride in zip(box, strides, strict=True):
            start += part.start * stride
            shape.append(part.stop - part.start)
        _, run, axes = layout_of(tuple(shape), strides, self.array.itemsize)
        return Region(start, run, axes)

    @cached_property
    def _shadow(self) -> Array:
        buffer, array = self.buffer, self.array
        if buffer.shadow is None:
            buffer.shadow = np.zeros(buffer.size, np.uint8)
        return np.ndarray(array.shape, f"u{array.itemsize}", buffer.shadow, self.address - buffer.start, array.strides)

    def garbage(self, place: Any, as_read: bool = True) -> Array | None:
        """The origin of each element at a NumPy index, or None if all are sound."""
        if self.buffer.shadow is None or not np.count_nonzero(words := self._shadow[place]):
            return None
        origins: Array = np.ascontiguousarray(words)[..., None].view(np.uint8).max(axis=-1)
        if self.buffer.own_origin and as_read:
            origins[origins == UNTOUCHED] = self.buffer.own_origin
        return origins

    def mark(self, place: Any, origins: Array | None) -> None:
        if origins is not None:
            word = self._shadow.dtype.type
            self._shadow[place] = origins.astype(word) * word(np.iinfo(word).max // 255)
        elif self.buffer.shadow is not None:
            self._shadow[place] = 0


class Memory:
    """The buffers by address."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._buffers: list[Buffer] = []
        self._views: dict[int, View] = {}

    def add(self, buffer: Buffer) -> None:
        """Any buffer that it overlaps has been freed."""
        if not buffer.size:
            return
        first = bisect.bisect_right(self._starts, buffer.start)
        if first and self._starts[first - 1] + self._buffers[first - 1].size > buffer.start:
            first -= 1
        last = bisect.bisect_left(self._starts, buffer.start + buffer.size)
        self._starts[first:last], self._buffers[first:last] = [buffer.start], [buffer]

    def add_arguments(self, arguments: Sequence[tuple[str, Array, bool]]) -> None:
        """Each is a name, an array and whether it is written. Arguments that overlap share a buffer."""
        merged: list[Buffer] = []
        for name, array, is_written in sorted(arguments, key=lambda argument: address_of(argument[1])):
            start, last = address_of(array), merged[-1] if merged else None
            if last and start < last.start + last.size:
                last.size = max(last.size, start + array.nbytes - last.start)
                last.name = name if is_written and not last.is_output else last.name
                last.can_change = last.is_output = last.is_output or is_written
            else:
                merged.append(Buffer(name, start, array.nbytes, is_written, is_written))
        for buffer in merged:
            self.add(buffer)

    def buffer_at(self, address: int) -> Buffer | None:
        place = bisect.bisect_right(self._starts, address)
        buffer = self._buffers[place - 1] if place else None
        return buffer if buffer and address < buffer.start + buffer.size else None

    def view(self, array: Array) -> View:
        """For an array that is not empty."""
        if (view := self._views.get(id(array))) is None:
            if len(self._views) > 256:
                self._views.clear()
            buffer = self.buffer_at(address_of(array))
            assert buffer is not None
            view = self._views[id(array)] = View(array, buffer)
        return view
