"""The rules for what reaches other ranks. A peer's address is the rank's own, plus the distance between their copies.

Tiles go to and from a peer through Vec, as in PTO-ISA's own transfers. `fences` adds what makes them visible.
"""

from __future__ import annotations

import functools

import attrs

from pypto.ops import primitives as prim
from pypto_core import Op, Shape
from pypto_machine.code import GlobalRef
from pypto_machine.isa.ranks import DEFERRED_WAIT, NOTIFY, WAIT
from pypto_machine.scalars import Expr, Facts, Var, calc, clamp, every, is_not, positive

from .. import tensors, transfers
from ..lowering import Lowering
from ..selection import Direct, Selection
from ..strided import Strided
from ..tensors import Box, View


def _ask(name: str, least: int, kernel: Lowering, op: Op) -> Var:
    """A number of the context of the op's window."""
    number = Var(name, facts=Facts(least, (1 << 31) - 1))
    kernel.out.emit(name, number, kernel.context(kernel.view(op.tensors[0])))
    return number


_rank_in = functools.partial(_ask, "rank_in", 0)
_rank_count = functools.partial(_ask, "rank_count", 1)


def _peers_copy(kernel: Lowering, op: Op, is_touched: Expr = 1) -> View:
    """The op's window on its peer. As on a CPU, the peer of an empty box need not exist."""
    out, window, peer = kernel.out, op.tensors[0], kernel.scalar(op["peer"])
    own, ranks, distance = kernel.view(window), _rank_count(kernel, op), Var("distance")
    exists = every((calc("lt", -1, peer), calc("lt", peer, ranks)))
    holds = exists if is_touched == 1 else calc("or", is_not(is_touched), exists)
    out.require(holds, f"this peer is out of bounds for the domain of `{window.name or 'the window'}`")
    known_peer = peer if is_touched == 1 else clamp(peer, calc("sub", ranks, 1))
    out.emit("peer_distance", distance, kernel.context(own), known_peer)
    return attrs.evolve(own, distance=distance)


def _peers_box(kernel: Lowering, op: Op, shape: Shape) -> Box:
    offsets, extent = kernel.scalar((op["offsets"], op["extent"]))
    view = _peers_copy(kernel, op, positive(*extent))
    kernel.out.require_inside(op["window"].name, offsets, view.extents, extent)
    return tensors.box_of(view, offsets, shape, extent)


def _peer_load(kernel: Lowering, op: Op) -> Strided:
    return transfers.load(kernel.out, _peers_box(kernel, op, op["shape"]))


def _peer_store(kernel: Lowering, op: Op, mode: str = "") -> None:
    box = _peers_box(kernel, op, op["tile"].shape)
    transfers.store(kernel.out, kernel.tiles.vector(op["tile"]), box, mode)
    kernel.tiles.stores += 1


def _cell(kernel: Lowering, op: Op, signal: View) -> GlobalRef:
    indices = kernel.scalar(op["indices"])
    kernel.out.require_inside(op["signal"].name, indices, signal.extents)
    return signal.element(indices)


def _notify(kernel: Lowering, op: Op, mode: str) -> None:
    kernel.out.emit(NOTIFY, _cell(kernel, op, _peers_copy(kernel, op)), kernel.scalar(op["value"]), mode=mode)
    kernel.tiles.stores += 1


def _wait(kernel: Lowering, op: Op) -> None:
    cell, expected = _cell(kernel, op, kernel.view(op["signal"])), kernel.scalar(op["expected"])
    kernel.out.emit(DEFERRED_WAIT if op["deferred"] else WAIT, None, cell, expected, mode=op["comparison"])


RULES = [
    Direct(prim.rank_in, _rank_in),
    Direct(prim.rank_count, _rank_count),
    Direct(prim.peer_load, _peer_load),
    Direct(prim.peer_store, _peer_store),
    Direct(prim.peer_accumulate, functools.partial(_peer_store, mode="add")),
    Direct(prim.signal_set, functools.partial(_notify, mode="set")),
    Direct(prim.signal_add, functools.partial(_notify, mode="add")),
    Direct(prim.signal_wait, _wait),
    Selection(prim.enter_collective),  # only the checker needs it
]
