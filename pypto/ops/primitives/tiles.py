"""Primitives that make and rearrange tiles. An `extent` is between 0 and the tile's shape on every axis."""

from __future__ import annotations

import math

import numpy as np

from pypto_core import MAX_RANK, Array, ArrayType, DataType, Op, OperandError, TileType, Value, describe, primitive

from ..enums import MemorySpace
from ..kinds import Indices, Scalar, StaticShape, Tile
from . import bounds
from .compute import element

MAX_TILE_BYTES = 1 << 28


def tile_type(shape: tuple[int, ...], dtype: DataType) -> TileType:
    """The type of a new tile. A shape past the limits is an `OperandError`."""
    if len(shape) > MAX_RANK or min(shape) <= 0 or math.prod(shape) * dtype.get_byte() > MAX_TILE_BYTES:
        raise OperandError(
            f"a tile cannot have the shape {list(shape)}",
            fix=f"use at most {MAX_RANK} positive extents and {MAX_TILE_BYTES >> 20} MiB; loop over larger data",
        )
    return TileType(shape, dtype)


@primitive(strict=True)
def empty(shape: StaticShape, dtype: DataType, memory: MemorySpace = MemorySpace.Vec) -> Value:
    """A tile that nobody has written. It holds zeros on a CPU."""
    return Value(tile_type(shape, dtype))


@empty.means
def _empty(op: Op, shape: tuple[int, ...], dtype: DataType, memory: MemorySpace) -> Array:
    return np.zeros(shape, dtype.numpy)


@primitive(strict=True)
def fill(value: Scalar, shape: StaticShape, dtype: DataType, array: bool = False) -> Value:
    """A tile of one value, converted as `scalar_cast` does. With `array`, orchestration may hold it."""
    made = tile_type(shape, dtype)
    return Value(ArrayType(shape, dtype) if array else made)


@fill.means
def _fill(op: Op, value: int | float, shape: tuple[int, ...], dtype: DataType, array: bool) -> Array:
    return np.full(shape, element(value, dtype))


@primitive(strict=True)
def iota(shape: StaticShape, axis: int) -> Value:
    """Each element's place along an axis, as INT32."""
    if not 0 <= axis < len(shape):
        raise OperandError(f"the shape {list(shape)} has no axis {axis}")
    return Value(tile_type(shape, DataType.INT32))


@iota.means
def _iota(op: Op, shape: tuple[int, ...], axis: int) -> Array:
    return np.broadcast_to(np.indices(shape, np.int32, sparse=True)[axis], shape)


@primitive(strict=True)
def move(x: Tile, memory: MemorySpace | None = None) -> Value:
    """The same tile as a new value, in the memory space given. Memory spaces mean nothing on a CPU."""
    return Value(x.type)


@move.means
def _move(op: Op, x: Array, memory: MemorySpace | None) -> Array:
    return x


@primitive(strict=True)
def broadcast(x: Tile, shape: StaticShape) -> Value:
    """Repeat along unit axes."""
    if len(shape) != len(x.shape) or any(n not in (1, m) for n, m in zip(x.shape, shape, strict=True)):
        raise OperandError(f"{describe(x)} cannot be expanded to {list(shape)}", fix="only axes of extent 1 can grow")
    return Value(tile_type(shape, x.dtype))


@broadcast.means
def _broadcast(op: Op, x: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape)


@primitive(strict=True)
def reshape(x: Tile, shape: StaticShape) -> Value:
    """The same elements in row-major order."""
    if math.prod(shape) != math.prod(x.shape):
        raise OperandError(f"{describe(x)} cannot be reshaped to {list(shape)}", fix="keep the number of elements")
    return Value(tile_type(shape, x.dtype))


@reshape.means
def _reshape(op: Op, x: Array, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@primitive(strict=True)
def permute(x: Tile, axes: tuple[int, ...]) -> Value:
    """Axis n of the result is axis `axes[n]` of `x`."""
    if sorted(axes) != list(range(len(x.shape))):
        raise OperandError(f"{list(axes)} is no order of the axes of {describe(x)}")
    return Value(TileType(tuple(x.shape[axis] for axis in axes), x.dtype))


@permute.means
def _permute(op: Op, x: Array, axes: tuple[int, ...]) -> Array:
    return x.transpose(axes)


@primitive(strict=True)
def bitcast(x: Tile, dtype: DataType) -> Value:
    """The same bytes, little-endian, as another dtype. The last axis scales with the width."""
    row_bytes = x.shape[-1] * x.dtype.get_byte()
    if row_bytes % dtype.get_byte() or dtype is DataType.BOOL:
        raise OperandError(f"the rows of {describe(x)} are no whole number of {dtype} elements")
    return Value(TileType((*x.shape[:-1], row_bytes // dtype.get_byte()), dtype))


@bitcast.means
def _bitcast(op: Op, x: Array, dtype: DataType) -> Array:
    return np.ascontiguousarray(x).view(dtype.numpy)


@primitive(strict=True)
def window(x: Tile, offsets: Indices, shape: StaticShape) -> Value:
    """A part of a tile. It must start inside; what overhangs is 0."""
    bounds.same_rank(x, offsets=offsets, shape=shape)
    return Value(tile_type(shape, x.dtype))


@window.means
def _window(op: Op, x: Array, offsets: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    bounds.check_place(op["x"].name, x.shape, offsets, op.span)
    return padded(x[tuple([slice(start, start + n) for start, n in zip(offsets, shape, strict=True)])], shape)


def padded(part: Array, shape: tuple[int, ...]) -> Array:
    """An array of this shape, with `part` at its origin and zeros elsewhere."""
    if part.shape == shape:
        return part
    whole = np.zeros(shape, part.dtype)
    whole[bounds.corner(part.shape)] = part
    return whole


@primitive(strict=True)
def insert(target: Tile, source: Tile, offsets: Indices, extent: Indices) -> Value:
    """`target` with the first `extent` of `source` written at `offsets`, by the rule in `bounds`."""
    bounds.same_rank(target, source=source.shape, offsets=offsets, extent=extent)
    if target.dtype is not source.dtype:
        raise OperandError(f"{describe(source)} cannot go into {describe(target)}", fix="convert it with pl.cast")
    return Value(target.type)


def insert_in_place(op: Op, target: Array, source: Array, offsets: tuple[int, ...], extent: tuple[int, ...]) -> Array:
    if box := bounds.clip(op["target"].name, target.shape, offsets, extent, op.span):
        place = target[box]
        place[...] = source[bounds.corner(place.shape)]
    return target


@insert.means
def _insert(op: Op, target: Array, source: Array, offsets: tuple[int, ...], extent: tuple[int, ...]) -> Array:
    return insert_in_place(op, target.copy(), source, offsets, extent)
