"""What the primitives of several ranks mean on `sim`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pypto.ops import primitives as prim
from pypto.ops.meanings import check_place, clip, corner, padded
from pypto_core import Array, Op, OpDef
from pypto_tasks.windows import RunningRank, Wait, accumulate, running_rank

Numbers = tuple[int, ...]


def rank_of(op: Op) -> RunningRank:
    """The rank that runs this op."""
    return running_rank(op.tensors[0].name, op.span)


def cell_of(op: Op, signal: Array, place: Numbers) -> Array:
    """A view of one element of a signal."""
    check_place(op["signal"].name, signal.shape, place, op.span)
    return signal[tuple([slice(n, n + 1) for n in place])]


def wait_of(op: Op, signal: Array, place: Numbers, expected: int, comparison: str, deferred: bool) -> Wait:
    """What a `signal_wait` with these arguments waits for."""
    return Wait(cell_of(op, signal, place), op["signal"].name, place, comparison, expected, deferred, op.span)


def _rank_in(op: Op, window: Array) -> int:
    return rank_of(op).windows.rank_in(window, op["window"].name)


def _rank_count(op: Op, window: Array) -> int:
    return len(rank_of(op).windows.devices_of(window, op["window"].name))


def _peer_load(op: Op, window: Array, peer: int, offsets: Numbers, shape: Numbers, extent: Numbers) -> Array:
    name = op["window"].name
    box = clip(name, window.shape, offsets, extent, op.span)
    return padded(rank_of(op).windows.read(window[box], peer, name), shape) if box else np.zeros(shape, window.dtype)


def _peer_store(op: Op, tile: Array, window: Array, peer: int, offsets: Numbers, extent: Numbers) -> None:
    name = op["window"].name
    if box := clip(name, window.shape, offsets, extent, op.span):
        own = window[box]
        rank_of(op).windows.write(own, peer, name, tile[corner(own.shape)], add=op.definition is prim.peer_accumulate)


def _accumulate(op: Op, tile: Array, tensor: Array, offsets: Numbers, extent: Numbers) -> None:
    """The tensor may be a window, to which another process adds too."""
    if box := clip(op["tensor"].name, tensor.shape, offsets, extent, op.span):
        accumulate(place := tensor[box], tile[corner(place.shape)])


def _notify(op: Op, signal: Array, peer: int, place: Numbers, value: int) -> None:
    adds = op.definition is prim.signal_add
    rank_of(op).windows.notify(cell_of(op, signal, place), peer, op["signal"].name, value, add=adds)


MEANINGS: dict[OpDef[..., Any], Callable[..., Any]] = {
    prim.rank_in: _rank_in,
    prim.rank_count: _rank_count,
    prim.peer_load: _peer_load,
    prim.peer_store: _peer_store,
    prim.peer_accumulate: _peer_store,
    prim.accumulate: _accumulate,
    prim.signal_set: _notify,
    prim.signal_add: _notify,
    prim.enter_collective: lambda op, *args: None,
}
"""Each takes the op, and then its arguments. A `signal_wait` is the business of the strands' scheduler."""
