"""Primitives of programs with several ranks. They have no NumPy form: they need the other ranks.

A *window* is a tensor of which each rank of a domain has its own copy. Nothing in its type says so: a backend tells
it, and its domain, from where it lies. A peer counts within that domain, and an access to one outside it stops the run.
Boxes follow the rule in `bounds`. For the chip's edges, an access to a peer's copy counts as one to the rank's own.
"""

from __future__ import annotations

from typing import Literal

from pypto_core import DYNAMIC, DataType, OperandError, ScalarType, TensorType, Value, describe, primitive

from ..kinds import Index, Indices, StaticShape, Tensor, Tile
from . import bounds
from .access import load, store
from .views import nominal


@primitive(strict=True)
def world_size() -> Value:
    """On the host: how many devices the call has."""
    return Value(ScalarType(DataType.INT64))


@primitive(strict=True)
def window_buffer(size: Index) -> Value:
    """On the host: zeroed bytes on every device whose dispatches are given a view of them."""
    if isinstance(size, int) and size <= 0:
        raise OperandError(f"a window buffer cannot have {size} bytes", fix="give it a positive size")
    return Value(TensorType((DYNAMIC,), DataType.UINT8))


@primitive(aliases="buffer", strict=True)
def window_view(buffer: Tensor, shape: Indices, dtype: DataType) -> Value:
    """On the host: a dense tensor at the start of a window buffer."""
    return Value(TensorType(nominal(shape), dtype))


@primitive(strict=True)
def rank_in(window: Tensor) -> Value:
    """Which rank of a window's domain this is."""
    return Value(ScalarType(DataType.INT32))


@primitive(strict=True)
def rank_count(window: Tensor) -> Value:
    """How many ranks a window's domain has."""
    return Value(ScalarType(DataType.INT32))


@primitive(reads="window", strict=True)
def peer_load(window: Tensor, peer: Index, offsets: Indices, shape: StaticShape, extent: Indices) -> Value:
    """As `load`, from a peer's copy."""
    return load.function(window, offsets, shape, extent)


@primitive(writes="window", ordered=True, strict=True)
def peer_store(tile: Tile, window: Tensor, peer: Index, offsets: Indices, extent: Indices) -> None:
    """As `store`, into a peer's copy."""
    store.function(tile, window, offsets, extent)


@primitive(reads="window", writes="window", ordered=True, strict=True)
def peer_accumulate(tile: Tile, window: Tensor, peer: Index, offsets: Indices, extent: Indices) -> None:
    """As `accumulate`, into a peer's copy: any ranks may do it to the same elements at once."""
    store.function(tile, window, offsets, extent)


def _check_cell(signal: Value, indices: Indices) -> None:
    if signal.dtype is not DataType.INT32:
        raise OperandError(f"{describe(signal)} cannot be a signal", fix="give its window the dtype pl.INT32")
    bounds.same_rank(signal, offsets=indices)


@primitive(writes="signal", ordered=True, strict=True)
def signal_set(signal: Tensor, peer: Index, indices: Indices, value: Index) -> None:
    """Set one cell of a peer's copy. Whoever sees the new value sees all that this strand has written before."""
    _check_cell(signal, indices)


@primitive(reads="signal", writes="signal", ordered=True, strict=True)
def signal_add(signal: Tensor, peer: Index, indices: Indices, value: Index) -> None:
    """As `signal_set`, but add atomically. The sum wraps around in 32 bits."""
    _check_cell(signal, indices)


@primitive(reads="signal", ordered=True, strict=True)
def signal_wait(
    signal: Tensor, indices: Indices, expected: Index, comparison: Literal["eq", "ge"], deferred: bool = False
) -> None:
    """Wait until a cell of the rank's own copy compares so with the low 32 bits of `expected`.

    A `deferred` wait compares without sign. On the chip it gives its core back, and the task ends when the cell passes.
    """
    _check_cell(signal, indices)


@primitive(ordered=True, strict=True)
def enter_collective(signal: Tensor, call: str, elements: Index) -> None:
    """Marks the start of a collective, which every rank of the domain must make alike. Only the checker needs it."""
