"""What stands for a tile while a kernel is written: where its elements lie, or how to compute them.

None of these has a shape, which is the IR value's. A unit axis has the stride 0, so broadcasting changes nothing.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import attrs

from pypto_core import DataType, Shape, Value

from .scratch import Buffer
from .spelling import width

Number: TypeAlias = int | str
"""An integer that is known now, or a C expression."""


@attrs.frozen(eq=False)
class Stored:
    """Elements in a buffer, or in the memory that a view points to. Strides and `offset` are in bytes."""

    dtype: DataType
    buffer: Buffer
    strides: tuple[Number, ...]
    offset: str = ""
    borrowed: frozenset[Buffer] = frozenset()
    """The buffers into which its view may point."""

    @property
    def buffers(self) -> frozenset[Buffer]:
        return self.borrowed | {self.buffer}

    def is_dense(self, shape: Shape) -> bool:
        return self.strides == dense_strides(shape, width(self.dtype))

    def is_whole_buffer(self, shape: Shape) -> bool:
        fills = not self.offset and self.buffer.size == math.prod(shape) * width(self.dtype)
        return fills and not self.buffer.is_view and self.is_dense(shape)

    def moved(self, offsets: Sequence[Number]) -> Stored:
        steps = [f" + {product(n, stride)}" for n, stride in zip(offsets, self.strides, strict=True) if n and stride]
        return attrs.evolve(self, offset=self.offset + "".join(steps))


@attrs.frozen(eq=False)
class Uniform:
    """One value everywhere. `lane` is a C expression for it as a lane holds it."""

    dtype: DataType
    lane: str
    buffers: frozenset[Buffer] = frozenset()

    @property
    def is_zero(self) -> bool:
        return self.lane in ("0", "(0x0.p+0f)")


@attrs.frozen(eq=False)
class Counter:
    """The sum of each index times its stride."""

    strides: tuple[Number, ...]
    dtype: DataType = DataType.INT32
    buffers: frozenset[Buffer] = frozenset()


@attrs.frozen(eq=False, slots=False)
class Formula:
    """An elementwise function that has not run yet. `fn` is one of `map`'s, "select" or "convert"."""

    dtype: DataType
    fn: str
    args: tuple[Tile, ...]
    mode: str = ""

    @functools.cached_property
    def parts(self) -> tuple[Tile, ...]:
        """All that it is made of, each once and after its own parts."""
        return tuple(dict.fromkeys(part for arg in self.args for part in parts_of(arg)))

    @functools.cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset().union(*(arg.buffers for arg in self.args))


Tile: TypeAlias = Stored | Uniform | Counter | Formula


def parts_of(tile: Tile) -> tuple[Tile, ...]:
    return (*tile.parts, tile) if isinstance(tile, Formula) else (tile,)


def stored_parts(tile: Tile) -> Iterator[Stored]:
    return (part for part in parts_of(tile) if isinstance(part, Stored))


def with_axes(tile: Tile, axes: Sequence[int | None]) -> Tile:
    """Axis n of the result is the tile's axis `axes[n]`, or a new unit axis for None."""
    new: dict[Tile, Tile] = {}
    for part in parts_of(tile):
        if isinstance(part, Formula):
            new[part] = attrs.evolve(part, args=tuple(new[arg] for arg in part.args))
        elif isinstance(part, Uniform):
            new[part] = part
        else:
            new[part] = attrs.evolve(part, strides=tuple(0 if axis is None else part.strides[axis] for axis in axes))
    return new[tile]


def matching_axes(old: Shape, new: Shape) -> list[int | None] | None:
    """The `axes` for `with_axes` that do a reshape, if it only adds and drops unit axes."""
    if [n for n in old if n > 1] != [n for n in new if n > 1]:
        return None
    long_axes = (axis for axis, n in enumerate(old) if n > 1)
    return [next(long_axes) if n > 1 else None for n in new]


def dense_strides(shape: Shape, size: int) -> tuple[int, ...]:
    return tuple(size * math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape))


def byte_size(value: Value) -> int:
    return math.prod(value.shape) * width(value.dtype)


def product(a: Number, b: Number) -> Number:
    return a * b if isinstance(a, int) and isinstance(b, int) else f"{a} * {b}"
