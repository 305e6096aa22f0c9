"""What stands for a tile while a kernel is lowered: where its elements lie, or how to compute them.

None of these has a shape, which is the IR value's. A unit axis has the stride 0, so broadcasting changes nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import attrs

from pypto_core import DataType, Shape, Value
from pypto_core.forking import cached_property

from ..spelling import braced, width

Number: TypeAlias = int | str
"""An integer that is known now, or a C expression."""


VIEW_BYTES = 192
"""PT_VIEW_BYTES."""


@attrs.frozen(eq=False)
class Buffer:
    """Bytes of a kernel's scratch memory. `name` is a C constant for their offset, which is chosen last."""

    name: str
    size: int
    is_view: bool = False
    """Whether it is a `pt_view` of a box in other memory, followed by a spare tile for when the box is copied."""
    may_bypass: bool = False
    """Whether it is the view of a store that may go past the cache."""

    @property
    def view(self) -> str:
        """A C pointer to its `pt_view`."""
        return f"PT_VIEW({self.name})"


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

    @property
    def address(self) -> str:
        """A C pointer to its first element."""
        start = f"{self.buffer.view}->data" if self.buffer.is_view else f"scratch + {self.buffer.name}"
        return start + self.offset

    def as_tensor(self, shape: Shape) -> str:
        """A C pointer to a `pt_tensor` that describes it."""
        fields = [self.address, braced(shape), braced(self.strides), len(shape), width(self.dtype), 0]
        return f"&(pt_tensor){braced(fields)}"

    def is_dense(self, shape: Shape) -> bool:
        return self.strides == dense_strides(shape, width(self.dtype))

    def is_whole_buffer(self, shape: Shape) -> bool:
        fills = not self.offset and self.buffer.size == math.prod(shape) * width(self.dtype)
        return fills and not self.buffer.is_view and self.is_dense(shape)

    def repeats_along_rows(self, shape: Shape) -> bool:
        """Whether its last long axis is broadcast. A loop then moves it faster than `pt_copy`."""
        strides = self._long_strides(shape)
        return bool(strides) and strides[-1] == 0

    def suits_vectors(self, shape: Shape) -> bool:
        """Whether a loop reads it no slower than it would a dense copy."""
        strides = self._long_strides(shape)
        return len(strides) < 2 or strides[-1] in (0, width(self.dtype))

    def _long_strides(self, shape: Shape) -> list[Number]:
        return [stride for stride, size in zip(self.strides, shape, strict=True) if size > 1]

    def moved(self, offsets: Sequence[Number]) -> Stored:
        """The part of it that starts at these indices."""
        steps = [f" + {product(n, stride)}" for n, stride in zip(offsets, self.strides, strict=True) if n and stride]
        return attrs.evolve(self, offset=self.offset + "".join(steps))


@attrs.frozen(eq=False)
class Uniform:
    """One value everywhere. `lane` is a C expression for it as a lane holds it."""

    dtype: DataType
    lane: str
    is_zero: bool = False
    """Whether it is known now that none of its bits is set."""
    buffers: frozenset[Buffer] = frozenset()

    @staticmethod
    def zero(dtype: DataType) -> Uniform:
        return Uniform(dtype, "0", is_zero=True)


@attrs.frozen(eq=False)
class Counter:
    """The sum of each index times its stride."""

    strides: tuple[Number, ...]
    dtype: DataType = DataType.INT32
    buffers: frozenset[Buffer] = frozenset()


@attrs.frozen(eq=False, slots=False)
class Formula:
    """An elementwise function that has not run yet."""

    dtype: DataType
    args: tuple[Tile, ...]
    expression: str
    """C for a vector of results, in which {0}, {1}, ... stand for the vectors of `args`."""
    cost: int = 1
    """A rough count of its instructions."""

    @cached_property
    def parts(self) -> tuple[Tile, ...]:
        """All that it is made of, each once and after its own parts."""
        return tuple(dict.fromkeys(part for arg in self.args for part in parts_of(arg)))

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        return buffers_of(self.args)


Tile: TypeAlias = Stored | Uniform | Counter | Formula


def parts_of(tile: Tile) -> tuple[Tile, ...]:
    return (*tile.parts, tile) if isinstance(tile, Formula) else (tile,)


def stored_parts(tile: Tile) -> Iterator[Stored]:
    return (part for part in parts_of(tile) if isinstance(part, Stored))


def buffers_of(tiles: Iterable[Tile]) -> frozenset[Buffer]:
    return frozenset().union(*(tile.buffers for tile in tiles))


def is_same_place(source: Tile, target: Stored) -> bool:
    """Whether each element of `source` already lies where `target` has it."""
    if not isinstance(source, Stored) or width(source.dtype) != width(target.dtype):
        return False
    return (source.buffer, source.offset, source.strides) == (target.buffer, target.offset, target.strides)


def can_overwrite(source: Tile, target: Stored) -> bool:
    """Whether each element of the target is read, if at all, only for the element that replaces it."""
    return all(is_same_place(part, target) for part in stored_parts(source) if target.buffer in part.buffers)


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
