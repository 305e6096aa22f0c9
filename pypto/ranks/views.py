"""The host's tensors. It never touches an element, so a view is only a place, which may lie in another process."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pypto_core import Array, Span
from pypto_tasks.regions import address_of, view_at

from ..ops.primitives.views import not_a_view
from .residents import ResidentTensor, StackedDeviceTensor

Numbers = tuple[int, ...]


@attrs.define(eq=False)
class WindowBuffer:
    """One `alloc_window_buffer` that has run."""

    name: str
    size: int
    span: Span | None
    devices: set[int] = attrs.field(factory=set)
    """Those whose dispatches have been given a view of it."""


Owner = Array | ResidentTensor | StackedDeviceTensor | WindowBuffer


def _dense_strides(shape: Sequence[int], dtype: np.dtype[Any]) -> Numbers:
    return tuple([math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))])


class View(NamedTuple):
    """A strided part of its owner, which is dense. The methods are the meanings of the primitives on views."""

    owner: Owner
    offset: int
    shape: Numbers
    strides: Numbers
    dtype: np.dtype[Any]

    @classmethod
    def whole(cls, owner: Owner, shape: Sequence[int], dtype: np.dtype[Any]) -> View:
        return cls(owner, 0, tuple(shape), _dense_strides(shape, dtype), dtype)

    @property
    def reach(self) -> int:
        """The bytes from its first to just past its last."""
        if 0 in self.shape:
            return 0
        return self.dtype.itemsize + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, _dense_strides(self.shape, self.dtype), strict=True)
        return 0 in self.shape or all(n == 1 or stride == dense for n, stride, dense in axes)

    def as_array(self) -> Array:
        """For a view of the user's memory."""
        assert isinstance(self.owner, np.ndarray)
        if 0 in self.shape:
            return np.zeros(self.shape, self.dtype)
        return view_at(address_of(self.owner) + self.offset, self.shape, self.strides, self.dtype, owner=self.owner)

    def subview(self, offsets: Numbers, extent: Numbers) -> View:
        axes = zip(self.shape, offsets, extent, strict=True)
        shape = tuple([max(0, min(count, size - start)) if start >= 0 else 0 for size, start, count in axes])
        moved = 0 if 0 in shape else sum(start * stride for start, stride in zip(offsets, self.strides, strict=True))
        return self._replace(offset=self.offset + moved, shape=shape)

    def with_axes(self, axes: Sequence[int | None]) -> View:
        is_gone = any(n == 0 for axis, n in enumerate(self.shape) if axis not in axes)
        shape = tuple([0 if is_gone else 1 if axis is None else self.shape[axis] for axis in axes])
        strides = tuple([self.dtype.itemsize if axis is None else self.strides[axis] for axis in axes])
        return self._replace(shape=shape, strides=strides)

    def with_shape(self, shape: Numbers, name: str) -> View:
        if min(shape) < 0 or math.prod(shape) != math.prod(self.shape) or not self.is_dense:
            raise not_a_view(name, self.shape, shape)
        return self._replace(shape=shape, strides=_dense_strides(shape, self.dtype))

    def with_dtype(self, dtype: np.dtype[Any]) -> View:
        if dtype.itemsize == self.dtype.itemsize:
            return self._replace(dtype=dtype)
        last = self.shape[-1] * self.dtype.itemsize // dtype.itemsize
        return View(self.owner, self.offset, (*self.shape[:-1], last), (*self.strides[:-1], dtype.itemsize), dtype)
