"""Collectives, which every rank of a domain calls alike: in a kernel, or on the host, for all ranks at once.

They work in place, and leave their signal at zero. That is an INT32 window with a row for each rank.
"""

from __future__ import annotations

import math
from typing import Literal

from pypto_core import Box, DataType, OperandError, Value, composite, describe

from .. import control, scalars
from .. import primitives as prim
from ..boxes import boxed, elementwise, origin, valid
from ..kinds import Data, Index, Tensor
from ..standard import memory
from .catalog import distributed
from .group import Group
from .kinds import ReduceOp, Reduction, Window
from .pieces import PIECE_BYTES, Pieces, sums
from .transfers import copy_from_peer, copy_to_peer, extents_of

_FUNCTIONS = {ReduceOp.Sum: "add", ReduceOp.Max: "max", ReduceOp.Min: "min", ReduceOp.Prod: "mul"}
_LEAST_PIECE_BYTES = 1 << 10

Mode = Literal["mesh", "ring"]


def _combined(op: ReduceOp, a: Value, b: Value, extent: Box) -> Value:
    return elementwise(_FUNCTIONS[op], boxed(a, extent), boxed(b, extent))


def _reduced(group: Group, target: Value, op: ReduceOp, corner: Box, shape: tuple[int, ...], extent: Box) -> Value:
    """One piece of all ranks' copies, combined."""

    def take_in(step: Value, total: Value) -> list[Value]:
        term = prim.peer_load(target, group.after(scalars.apply("add", step, 1)), corner, shape, extent)
        return [_combined(op, total, term, extent)]

    own = prim.load(target, corner, shape, extent)
    (total,) = control.repeat(scalars.apply("sub", group.size, 1), [own], take_in)
    return total


def _shared_out(target: Value) -> Pieces:
    """Small enough pieces that a few ranks each get some, unless there is too little to be worth sharing."""
    extents = extents_of(target)
    known = [n for n in extents if isinstance(n, int)]
    quarter = math.prod(known) * target.dtype.get_byte() // 4 if len(known) == len(extents) else PIECE_BYTES
    size = min(PIECE_BYTES, max(_LEAST_PIECE_BYTES, quarter // _LEAST_PIECE_BYTES * _LEAST_PIECE_BYTES))
    return Pieces(extents, target.dtype, size)


def _all_reduce_in_mesh(group: Group, target: Value, op: ReduceOp) -> None:
    """Each rank combines its share of the pieces, and writes the result to all. So all copies get the same bits."""
    pieces = _shared_out(target)

    def settle(corner: Box, extent: Box) -> None:
        total = _reduced(group, target, op, corner, pieces.shape, extent)
        prim.store(total, target, corner, extent)
        group.each_other(lambda peer: prim.peer_store(total, target, peer, corner, extent))

    group.barrier()
    pieces.each_of_share(group.me, group.size, settle)
    group.barrier()
    group.leave()


def _all_reduce_in_ring(group: Group, target: Value, op: ReduceOp) -> None:
    """Partial results go once round the ring, and then the final ones. Each step has its own row of the signal."""
    signal, pieces = group.signal, _shared_out(target)
    hops, left, right = scalars.apply("sub", group.size, 1), group.after(-1), group.after(1)
    if len(signal.shape) != 2:
        raise OperandError(f"{describe(signal)} cannot serve a ring", fix="give it the shape [2 * (ranks - 1), ranks]")
    group.require_rows(signal, scalars.apply("mul", hops, 2), "the shape [2 * (ranks - 1), ranks]")

    def hand_over(row: Index) -> None:
        prim.signal_add(signal, right, (row, group.me), 1)
        prim.signal_wait(signal, (row, left), 1, "ge")
        prim.signal_add(signal, group.me, (row, left), -1)

    def take_in(corner: Box, extent: Box) -> None:
        theirs = prim.peer_load(target, left, corner, pieces.shape, extent)
        total = _combined(op, theirs, prim.load(target, corner, pieces.shape, extent), extent)
        prim.store(total, target, corner, extent)

    def pass_on(corner: Box, extent: Box) -> None:
        prim.peer_store(prim.load(target, corner, pieces.shape, extent), target, right, corner, extent)

    def reduce_step(hop: Value) -> list[Value]:
        hand_over(hop)
        pieces.each_of_share(group.after(scalars.apply("sub", -1, hop)), group.size, take_in)
        return []

    def gather_step(hop: Value) -> list[Value]:
        pieces.each_of_share(group.after(scalars.apply("sub", 1, hop)), group.size, pass_on)
        hand_over(scalars.apply("add", hops, hop))
        return []

    control.repeat(hops, (), reduce_step)
    control.repeat(hops, (), gather_step)


@composite
def allreduce_on_host(
    target: Window,
    signal: Window | None = None,
    *,
    op: Reduction = ReduceOp.Sum,
    mode: Mode = "mesh",
    core_num: int = 1,
) -> Value:
    """What `allreduce` means outside a kernel, where a mesh can have its signal made for it."""
    if signal is None and mode == "mesh":
        ranks = scalars.index(prim.world_size())
        buffer = prim.window_buffer(scalars.apply("mul", ranks, DataType.INT32.get_byte()))
        signal = prim.window_view(buffer, (ranks, 1), DataType.INT32)
        buffer.name = signal.name = "signal"
    return allreduce(target, signal, op=op, mode=mode, core_num=core_num)


@distributed("tensor.allreduce", in_orchestration=allreduce_on_host)
def allreduce(
    target: Window,
    signal: Window | None = None,
    *,
    op: Reduction = ReduceOp.Sum,
    mode: Mode = "mesh",
    core_num: int = 1,
) -> Value:
    """Give every copy the sum, maximum, minimum or product of all. It waits for all ranks before and after.

    A ring's signal has the shape [2 * (ranks - 1), ranks]. On the host, a mesh needs no signal.
    `core_num` has no effect on any backend: one core of each chip does the work.
    """
    if signal is None:
        raise OperandError("this allreduce has no signal", fix="pass an INT32 window; only a mesh on the host has none")
    if core_num < 1:
        raise OperandError(f"core_num is {core_num}", fix="give a positive number")
    call = f"allreduce(op={op.name}, mode={mode}) of {target.dtype}"
    group = Group(signal, call, scalars.product(extents_of(target)))
    (_all_reduce_in_ring if mode == "ring" else _all_reduce_in_mesh)(group, target, op)
    return target


@distributed("tensor.barrier")
def barrier(signal: Window) -> Value:
    """Wait until every rank is here. Returns the signal."""
    group = Group(signal, "barrier")
    group.barrier()
    group.leave()
    return signal


@distributed("tensor.broadcast")
def broadcast(target: Window, signal: Window, *, root: int) -> Value:
    """Give every copy the root's contents. It waits only before, so the root must keep them until all have read."""
    extents = extents_of(target)
    group = Group(signal, f"broadcast(root={root}) of {target.dtype}", scalars.product(extents))
    group.barrier()
    group.leave()

    def fetch() -> list[Value]:
        copy_from_peer(target, root, target, origin(target), origin(target), extents)
        return []

    control.branch(scalars.apply("ne", group.me, root), fetch)
    return target


def _row(tensor: Value, number: Index) -> Box:
    return (number, *origin(tensor)[1:])


def _row_extents(source: Value, target: Value, rows: Index = 1) -> Box:
    """The extents of some rows, which two operands must have in common."""
    if source.dtype is not target.dtype or len(source.shape) != len(target.shape) or len(target.shape) < 2:
        raise OperandError(
            f"{describe(source)} does not fit {describe(target)}", fix="give both two axes and one dtype"
        )
    for axis in range(1, len(target.shape)):
        is_equal = scalars.apply("eq", memory.dim(source, axis), memory.dim(target, axis))
        scalars.ensure(is_equal, f"the rows of {describe(source)} and {describe(target)} differ", "make them equal")
    return (rows, *(valid(source) if source.is_tile else extents_of(source))[1:])


@distributed("tensor.reduce_scatter")
def reduce_scatter(target: Window, signal: Window, *, op: Reduction = ReduceOp.Sum) -> Value:
    """Row r of rank r's copy becomes the sum of all copies' rows r. It waits for all ranks before and after."""
    extents = _row_extents(target, target)
    group = Group(signal, f"reduce_scatter(op={op.name}) of {target.dtype}", scalars.product(extents))
    group.require_rows(target, group.size, "one row for each rank")
    pieces = Pieces(extents, target.dtype)

    def settle(corner: Box, extent: Box) -> None:
        place = sums(_row(target, group.me), corner)
        prim.store(_reduced(group, target, op, place, pieces.shape, extent), target, place, extent)

    group.barrier()
    pieces.each(settle)
    group.barrier()
    group.leave()
    return target


@distributed("tensor.allgather")
def allgather(local_data: Data, target: Window, signal: Window) -> Value:
    """Row s of every copy becomes the first row of rank s's `local_data`. It waits only after its writes."""
    extents = _row_extents(local_data, target)
    group = Group(signal, f"allgather of {target.dtype}", scalars.product(extents))
    group.require_rows(target, group.size, "one row for each rank")
    mine = _row(target, group.me)
    group.everyone(lambda peer: copy_to_peer(target, peer, local_data, mine, origin(local_data), extents))
    group.barrier()
    group.leave()
    return target


def _exchange(group: Group, source: Value, target: Value, rows: Index) -> None:
    """Send each rank its block of so many rows."""
    extents, mine = _row_extents(source, target, rows), _row(target, scalars.apply("mul", group.me, rows))

    def send(peer: Index) -> None:
        copy_to_peer(target, peer, source, mine, _row(source, scalars.apply("mul", peer, rows)), extents)

    for tensor in (source, target):
        group.require_rows(tensor, scalars.apply("mul", group.size, rows), "as many rows for each rank")
    group.everyone(send)


@distributed("tensor.all_to_all")
def all_to_all(input: Data, target: Window, signal: Window) -> Value:
    """Row s of rank r's copy becomes row r of rank s's `input`. It waits only after its writes."""
    group = Group(signal, f"all_to_all of {target.dtype}", scalars.product(_row_extents(input, target)))
    _exchange(group, input, target, 1)
    group.barrier()
    group.leave()
    return target


@distributed("tensor.all_to_all_v")
def all_to_all_v(input: Tensor, target: Window, signal: Window, send_counts: Tensor, recv_counts: Window) -> Value:
    """As `all_to_all`, for whole blocks of M rows in [ranks * M, S].

    Rank r's `recv_counts[s, 0]` becomes rank s's `send_counts[r, 0]`, brought between 0 and M.
    """
    for counts in (send_counts, recv_counts):
        if counts.dtype is not DataType.INT32:
            raise OperandError(f"{describe(counts)} cannot hold counts", fix="give it the dtype pl.INT32")
    group = Group(signal, f"all_to_all_v of {target.dtype}", scalars.product(extents_of(target)))
    rows = scalars.apply("floordiv", memory.dim(target, 0), group.size)
    is_even = scalars.apply("eq", scalars.apply("mul", rows, group.size), memory.dim(target, 0))
    scalars.ensure(is_even, f"the ranks cannot share the rows of {describe(target)}", "give each the same number")
    unit = (1,) * len(recv_counts.shape)

    def send_count(peer: Index) -> None:
        count = scalars.clamp(scalars.index(prim.get(send_counts, _row(send_counts, peer))), rows)
        cell = prim.fill(scalars.cast(count, DataType.INT32), unit, DataType.INT32)
        prim.peer_store(cell, recv_counts, peer, _row(recv_counts, group.me), unit)

    _exchange(group, input, target, rows)
    group.everyone(send_count)
    group.barrier()
    group.leave()
    return target


COLLECTIVES = (allreduce, barrier, broadcast, reduce_scatter, allgather, all_to_all, all_to_all_v)
