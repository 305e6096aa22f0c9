"""Primitives that read and write global memory, or index a tile. All follow the rule in `bounds`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto_core import Array, DataType, Op, OperandError, ScalarType, TileType, Value, describe, primitive

from ..enums import MemorySpace
from ..kinds import Data, Indices, Scalar, StaticShape, Tensor, Tile
from . import bounds
from .arithmetic import number_of
from .compute import element
from .tiles import padded, tile_type
from .views import refuse_nz

Numbers = tuple[int, ...]


@primitive(reads="tensor", strict=True)
def load(
    tensor: Tensor, offsets: Indices, shape: StaticShape, extent: Indices, memory: MemorySpace | None = None
) -> Value:
    """A tile whose first `extent` is copied from `offsets`; the rest is 0. Later stores do not change it."""
    refuse_nz(tensor)
    bounds.same_rank(tensor, offsets=offsets, shape=shape, extent=extent)
    return Value(tile_type(shape, tensor.dtype))


@load.means
def _load(op: Op, tensor: Array, offsets: Numbers, shape: Numbers, extent: Numbers, memory: Any) -> Array:
    box = bounds.clip(op["tensor"].name, tensor.shape, offsets, extent, op.span)
    return padded(tensor[box].copy(), shape) if box else np.zeros(shape, tensor.dtype)


def _check_target(source: Value, target: Value) -> None:
    refuse_nz(target)
    if source.dtype is not target.dtype:
        raise OperandError(f"{describe(source)} cannot go into {describe(target)}", fix="convert it with pl.cast")


@primitive(writes="tensor", strict=True)
def store(tile: Tile, tensor: Tensor, offsets: Indices, extent: Indices) -> None:
    """Write the first `extent` of a tile at `offsets`."""
    bounds.same_rank(tensor, tile=tile.shape, offsets=offsets, extent=extent)
    _check_target(tile, tensor)


@store.means
def _store(op: Op, tile: Array, tensor: Array, offsets: Numbers, extent: Numbers) -> None:
    if box := bounds.clip(op["tensor"].name, tensor.shape, offsets, extent, op.span):
        place = tensor[box]
        place[...] = tile[bounds.corner(place.shape)]


@primitive(reads="tensor", writes="tensor", strict=True)
def accumulate(tile: Tile, tensor: Tensor, offsets: Indices, extent: Indices) -> None:
    """As `store`, but add to what is there, atomically: blocks may do it to the same elements at once."""
    store.function(tile, tensor, offsets, extent)


@accumulate.means
def _accumulate(op: Op, tile: Array, tensor: Array, offsets: Numbers, extent: Numbers) -> None:
    if box := bounds.clip(op["tensor"].name, tensor.shape, offsets, extent, op.span):
        place = tensor[box]
        place += tile[bounds.corner(place.shape)]


@primitive(reads="source", strict=True)
def get(source: Data, indices: Indices) -> Value:
    """One element of a tensor or a tile."""
    refuse_nz(source)
    bounds.same_rank(source, indices=indices)
    return Value(ScalarType(source.dtype))


@get.means
def _get(op: Op, source: Array, indices: Numbers) -> int | float:
    bounds.check_place(op["source"].name, source.shape, indices, op.span)
    return number_of(source[indices], op.result.dtype)


@primitive(writes="tensor", strict=True)
def put(tensor: Tensor, indices: Indices, value: Scalar) -> None:
    """Write one element, converted as `scalar_cast` does."""
    refuse_nz(tensor)
    bounds.same_rank(tensor, indices=indices)


@put.means
def _put(op: Op, tensor: Array, indices: Numbers, value: int | float) -> None:
    bounds.check_place(op["tensor"].name, tensor.shape, indices, op.span)
    tensor[indices] = element(value, op["tensor"].dtype)


def _check_indices(indices: Value, extent: Indices) -> None:
    bounds.same_rank(indices, extent=extent)
    if indices.dtype not in (DataType.INT32, DataType.INT64):
        raise OperandError(f"the indices {describe(indices)} must be INT32 or INT64")


def places(op: Op, role: str, data: Array, indices: Array, extent: Numbers) -> tuple[Any, ...]:
    """The elements of `data` that the first `extent` of some flat indices name."""
    used = indices[bounds.corner(extent)]
    wrong = (used < 0) | (used >= data.size)
    if wrong.any():
        raise bounds.outside(op[role].name, (data.size,), (int(used[wrong][0]),), op.span)
    return np.unravel_index(used, data.shape) if used.size else (used,) * data.ndim


@primitive(reads="source", strict=True)
def take(source: Data, indices: Tile, extent: Indices) -> Value:
    """Gather from a tile or a tensor by row-major element numbers. Outside `extent` the result is 0."""
    refuse_nz(source)
    _check_indices(indices, extent)
    return Value(TileType(indices.shape, source.dtype))


@take.means
def _take(op: Op, source: Array, indices: Array, extent: Numbers) -> Array:
    return padded(source[places(op, "source", source, indices, extent)], indices.shape)


@primitive(writes="target", strict=True)
def scatter(target: Data, indices: Tile, source: Tile, extent: Indices) -> Value | None:
    """The inverse of `take`; of equal indices the last wins. A tile gives a new tile, and a tensor is written."""
    _check_indices(indices, extent)
    _check_target(source, target)
    if indices.shape != source.shape:
        raise OperandError(f"{describe(indices)} and {describe(source)} must have one shape")
    return None if target.is_tensor else Value(target.type)


@scatter.means
def _scatter(op: Op, target: Array, indices: Array, source: Array, extent: Numbers) -> Array | None:
    written = target.copy() if op.results else target
    order = tuple(axis.ravel() for axis in places(op, "target", target, indices, extent))
    written[order] = source[bounds.corner(extent)].ravel()
    return written if op.results else None


@primitive(ordered=True, strict=True)
def show(label: str, value: Tile | Scalar, extent: Indices = ()) -> None:
    """Print a scalar, or the first `extent` of a tile, to standard output."""


@show.means
def _show(op: Op, label: str, value: Any, extent: Numbers) -> None:
    if isinstance(value, np.ndarray):
        part = value[bounds.corner(extent)]
        text = "\n" + np.array2string(part.astype(np.float32) if op["value"].dtype.is_float else part)
    else:
        text = f" {np.float32(value) if type(value) is float else value!s}"
    print(f"{label}:{text}\n", end="", flush=True)  # one write, since ranks may print at once
