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
from pypto_machine.scalars import Expr, Facts, Var, mul, positive

from .. import tensors, transfers
from ..lowering import Lowering
from ..selection import Direct, Selection
from ..strided import Strided
from ..tensors import Box, View


def _from_context(kernel: Lowering, op: Op, name: str, least: int) -> Var:
    number = Var(op.result.name or name, facts=Facts(least, (1 << 31) - 1))
    kernel.out.emit(name, number, kernel.context(kernel.view(op["window"])))
    return number


def _peers_copy(kernel: Lowering, op: Op, is_touched: Expr = 1) -> View:
    """The op's window on its peer. As on a CPU, the peer of an empty box need not exist, so rank 0 stands in."""
    window, peer = op.tensors[0], mul(is_touched, kernel.scalar(op["peer"]))
    own, distance = kernel.view(window), Var("distance")
    kernel.out.emit("peer_distance", distance, kernel.context(own), peer, mode=window.name)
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
    Direct(prim.rank_in, functools.partial(_from_context, name="rank_in", least=0)),
    Direct(prim.rank_count, functools.partial(_from_context, name="rank_count", least=1)),
    Direct(prim.peer_load, _peer_load),
    Direct(prim.peer_store, _peer_store),
    Direct(prim.peer_accumulate, functools.partial(_peer_store, mode="add")),
    Direct(prim.signal_set, functools.partial(_notify, mode="set")),
    Direct(prim.signal_add, functools.partial(_notify, mode="add")),
    Direct(prim.signal_wait, _wait),
    Selection(prim.enter_collective),  # only the checker needs it
]
