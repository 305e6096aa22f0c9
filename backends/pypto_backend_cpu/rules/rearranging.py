"""The same elements under another shape or dtype. Where strides can say it, nothing is copied."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pypto.ops import primitives
from pypto_core import Box, Op, Value

from ..kernels.builder import KernelBuilder
from ..kernels.tiles import Stored, Uniform, dense_strides, matching_axes, with_axes
from ..rule import Needed, OpRule
from ..spelling import width


def _reinterpreted(op: Op, kernel: KernelBuilder) -> Stored:
    """The dense bytes of `x`, as a tile of the result's type."""
    dtype = op.result.dtype
    return attrs.evolve(kernel.dense(op["x"]), dtype=dtype, strides=dense_strides(op.result.shape, width(dtype)))


def _box_behind(op: Op, source_axes: Sequence[int | None], needed: Needed) -> Box:
    """What is needed of `x`, where axis n of the result is its axis `source_axes[n]`."""
    counts = dict(zip(source_axes, needed(op.result), strict=True))
    return tuple(counts.get(axis, 1) for axis in range(len(op["x"].shape)))


class Broadcast(OpRule):
    """The same tile, since a unit axis has the stride 0."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, kernel.tiles[op["x"]])


class Permute(OpRule):
    """The strides in another order. It fuses if only unit axes move."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, with_axes(kernel.tiles[op["x"]], op["axes"]))

    def keeps_order(self, op: Op) -> bool:
        long_axes = [axis for axis in op["axes"] if op["x"].shape[axis] > 1]
        return long_axes == sorted(long_axes)

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        return [_box_behind(op, op["axes"], needed)]


class Reshape(OpRule):
    """It fuses if it only adds and drops unit axes. Any other needs a dense tile."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        tile, axes = kernel.tiles[op["x"]], matching_axes(op["x"].shape, op["shape"])
        if axes is not None:
            kernel.bind(op, with_axes(tile, axes))
        elif isinstance(tile, Uniform):
            kernel.bind(op, tile)
        else:
            kernel.bind(op, _reinterpreted(op, kernel))

    def keeps_order(self, op: Op) -> bool:
        return matching_axes(op["x"].shape, op["shape"]) is not None

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        axes = matching_axes(tile.shape, op["shape"])
        return [tile.shape if axes is None else _box_behind(op, axes, needed)]


class Bitcast(OpRule):
    """The same memory. It has to be dense only if the width changes."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        if width(op["x"].dtype) == width(op["dtype"]):
            kernel.bind(op, attrs.evolve(kernel.stored(op["x"]), dtype=op["dtype"]))
        else:
            kernel.bind(op, _reinterpreted(op, kernel))


RULES = [
    Broadcast(primitives.broadcast),
    Permute(primitives.permute),
    Reshape(primitives.reshape),
    Bitcast(primitives.bitcast),
]
