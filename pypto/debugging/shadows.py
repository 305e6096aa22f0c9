"""For observers: a record beside each tile, or beside each element of a tensor."""

from __future__ import annotations

import bisect
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import attrs
import numpy as np

from pypto_core import Array, Program
from pypto_tasks.regions import address_of

__all__ = ["Storage", "TensorShadows", "TileShadows", "accessed_box"]

T = TypeVar("T")


class TileShadows(Generic[T]):
    """A record for some tiles, each kept for as long as its tile lives. It is false while it holds none."""

    def __init__(self) -> None:
        self._records: dict[int, tuple[weakref.ref[Array], T]] = {}

    def __bool__(self) -> bool:
        return bool(self._records)

    def get(self, tile: Any) -> T | None:
        """The record of a tile, or None, as for anything that is no tile."""
        found = self._records.get(id(tile))
        return found[1] if found else None

    def set(self, tile: Array, record: T) -> None:
        """The record must not refer to the tile, which would then live for ever."""
        self._records[id(tile)] = weakref.ref(tile, functools.partial(self._records.pop, id(tile))), record


@attrs.define(eq=False)
class Storage:
    """The memory of a created tensor, or of arguments that overlap."""

    name: str
    start: int
    end: int
    shadow: Array | None = None
    itemsize: int = 0
    """The width of the elements that the shadow describes."""


def _end_of(tensor: Array) -> int:
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.strides, strict=True))
    return address_of(tensor) + last + tensor.itemsize


class TensorShadows:
    """One number for each element of a run's tensors, under whichever view. It starts as 0, and costs nothing then.

    Tell it of each tensor that orchestration creates, with `add`.
    """

    def __init__(self, program: Program, args: Sequence[Any], dtype: Any) -> None:
        self._dtype = np.dtype(dtype)
        self._starts: list[int] = []
        self._storages: list[Storage] = []
        self.is_blank = True
        """Whether no shadow has been made yet."""
        given = zip(program.entry.params, args, strict=True)
        self._arguments = [(param.name, arg) for param, arg in given if param.is_tensor and arg.size]
        for name, tensor in sorted(self._arguments, key=lambda named: address_of(named[1])):
            if self._storages and address_of(tensor) < self._storages[-1].end:
                self._storages[-1].end = max(self._storages[-1].end, _end_of(tensor))
            else:
                self.add(name, tensor)

    def add(self, name: str, tensor: Array) -> None:
        """A new tensor. Any that it overlaps has been freed."""
        if not tensor.size:
            return
        storage = Storage(name, address_of(tensor), _end_of(tensor))
        first = bisect.bisect_right(self._starts, storage.start)
        if first and self._storages[first - 1].end > storage.start:
            first -= 1
        last = bisect.bisect_left(self._starts, storage.end)
        self._starts[first:last], self._storages[first:last] = [storage.start], [storage]

    def storage_of(self, tensor: Array) -> Storage:
        """For a view that is not empty."""
        return self._storages[bisect.bisect_right(self._starts, address_of(tensor)) - 1]

    def get(self, tensor: Array) -> Array | None:
        """The shadow of a view, in its shape, or None if it has none for elements of this width."""
        if self.is_blank or not tensor.size:
            return None
        storage, width = self.storage_of(tensor), self._dtype.itemsize
        if storage.shadow is None or storage.itemsize != tensor.itemsize:
            return None
        offset = (address_of(tensor) - storage.start) // tensor.itemsize * width
        strides = [stride // tensor.itemsize * width for stride in tensor.strides]
        return np.ndarray(tensor.shape, self._dtype, storage.shadow, offset, strides)

    def make(self, tensor: Array) -> Array:
        """As `get`, for a view that is not empty. A shadow for elements of another width is forgotten."""
        storage = self.storage_of(tensor)
        if storage.itemsize != tensor.itemsize:
            storage.itemsize, self.is_blank = tensor.itemsize, False
            storage.shadow = np.zeros((storage.end - storage.start) // tensor.itemsize + 1, self._dtype)
        shadow = self.get(tensor)
        assert shadow is not None
        return shadow

    def of_arguments(self) -> Iterator[tuple[str, Array, Array]]:
        """The name, the array and the shadow of each of the entry's tensors that has one."""
        for name, tensor in self._arguments:
            if (shadow := self.get(tensor)) is not None:
                yield name, tensor, shadow


def accessed_box(shape: Sequence[int], offsets: Sequence[int], extent: Sequence[int]) -> tuple[slice, ...]:
    """What a load, a store or an insert that has run has touched. It may be empty."""
    if min(extent) <= 0:
        return (slice(0, 0),) * len(shape)
    box = zip(offsets, extent, shape, strict=True)
    return tuple([slice(start, min(start + count, size)) for start, count, size in box])
