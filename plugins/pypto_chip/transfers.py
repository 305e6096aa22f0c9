"""Moves between global memory and the vector buffer, and through global memory from one core to the other."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import attrs

from pypto_core import DataType, Shape
from pypto_machine.code import SLOTS, Assign, Core, GlobalRef, Signal, TileRef
from pypto_machine.isa.limits import MAX_TRANSFER_ROWS
from pypto_machine.scalars import Expr, Facts, Var, add, calc, mul
from pypto_machine.units import round_up

from . import copies, strided
from .strided import Strided
from .tensors import Box, View
from .writer import Writer

SENDING_PIPE = {"aic": "FIX", "aiv": "MTE3"}
_SLOT_ALIGNMENT = 512
_View = TypeVar("_View", Box, Strided)


def _squeezed(box: Box) -> tuple[Box, list[int]]:
    """The box without its unit axes and with its dense axis last, and the order of the axes that gives that."""
    shape = tuple(n for n in box.shape if n != 1)
    core = box.reshaped(shape or (1,))
    assert core is not None
    axes = sorted(range(len(core.shape)), key=lambda axis: core.view.strides[axis] == 1)
    return core.permuted(axes), axes


def _with_shape(item: _View, shape: Shape) -> _View:
    reshaped = item.reshaped(shape)
    assert reshaped is not None
    return reshaped


def _planes(out: Writer, box: Box, local: Strided, move: Callable[[TileRef, GlobalRef], None]) -> None:
    if len(box.shape) == 1:
        box, local = _with_shape(box, (1, *box.shape)), _with_shape(local, (1, *box.shape))
    *outer, rows, cols = box.view.extents
    with out.loops(outer) as place:
        plane = local.window((*place, 0, 0), local.shape)
        tile = attrs.evolve(plane, shape=local.shape[-2:], strides=local.strides[-2:]).as_tile()
        assert tile is not None
        dtype = copies.moved_as(tile.dtype)
        for top in range(0, tile.rows, MAX_TRANSFER_ROWS):
            height = min(MAX_TRANSFER_ROWS, tile.rows - top)
            count = rows if height == tile.rows else calc("min", calc("sub", rows, top), height)
            offset = add(tile.offset, top * tile.cols * dtype.get_byte())
            band = attrs.evolve(tile, dtype=dtype, rows=height, offset=offset)
            region = attrs.evolve(box.view.element((*place, top, 0)), dtype=dtype, pitch=box.view.strides[-2])
            move(band.cut(out.let("rows", count), out.let("cols", cols)), region)


def _has_dense_rows(view: Strided) -> bool:
    shape = view.shape if len(view.shape) > 1 else (1, *view.shape)
    full = view.reshaped(shape)
    assert full is not None
    corner = full.window([Var("", facts=Facts()) if n > 1 else 0 for n in shape[:-2]] + [0, 0], shape)
    return attrs.evolve(corner, shape=shape[-2:], strides=full.strides[-2:]).as_tile() is not None


def _one_per_row(box: Box) -> Box:
    """A box whose last axis has gaps, with each element as a row of its own."""
    view = attrs.evolve(box.view, extents=(*box.view.extents, 1), strides=(*box.view.strides, 1))
    return Box(view, (*box.shape, 1), (*box.wanted, 1))


def _rows(out: Writer, box: Box, dtype: DataType) -> Strided:
    local = strided.padded(out, box.shape, dtype)
    with out.when(box.needs_zeros):
        copies.fill(out, local, 0)
    return local


def load(out: Writer, box: Box) -> Strided:
    """What is not `wanted` is 0, as on a CPU, if that can be observed."""

    def move(tile: TileRef, region: GlobalRef) -> None:
        out.emit("TLOAD", tile, region)

    core, axes = _squeezed(box)
    local = _rows(out, core, box.view.dtype)
    with out.either(calc("eq", core.view.strides[-1], 1)) as (dense, gapped):
        with dense:
            _planes(out, core, local, move)
        with gapped:
            spread = strided.padded(out, (*core.shape, 1), local.dtype, "rows")
            _planes(out, _one_per_row(core), spread, move)
            gathered = attrs.evolve(spread, shape=core.shape, strides=spread.strides[:-1])
            copies.copy(out, local, gathered, core.view.extents)
    restored = local.permuted([axes.index(axis) for axis in range(len(axes))])
    return _with_shape(restored, box.shape)


def store(out: Writer, source: Strided, box: Box, mode: str = "") -> None:
    def move(tile: TileRef, region: GlobalRef) -> None:
        if mode:  # an addition is blind to signs, but a float is no byte to it
            dtype = copies.SIGNED[tile.dtype.get_byte()] if source.dtype.kind == "uint" else source.dtype
            region, tile = attrs.evolve(region, dtype=dtype), attrs.evolve(tile, dtype=dtype)
        out.emit("TSTORE", region, tile, mode=mode)

    core, axes = _squeezed(box)
    squeezed = _with_shape(source, tuple(n for n in source.shape if n != 1) or (1,))
    local = squeezed.permuted(axes)
    with out.either(calc("eq", core.view.strides[-1], 1)) as (dense, gapped):
        with dense:
            is_ready = _has_dense_rows(local)
            rows = local if is_ready else copies.copied(out, local, strided.padded(out, core.shape, local.dtype))
            _planes(out, core, rows, move)
        with gapped:
            spread = strided.padded(out, (*core.shape, 1), local.dtype, "rows")
            copies.copy(out, attrs.evolve(spread, shape=core.shape, strides=spread.strides[:-1]), local, core.shape)
            _planes(out, _one_per_row(core), spread, move)


class Channel:
    """The block's part of a workspace tensor. Each direction has `SLOTS` slots in it, used in turn."""

    def __init__(self, out: Writer, tensor: int, block: Var) -> None:
        self._out, self._tensor = out, tensor
        self.slot_bytes = 0
        self.slot_size = Var("slot_bytes", facts=Facts(0, math.inf, _SLOT_ALIGNMENT))
        self.turns: dict[Core, Var] = {"aic": Var("cube_slot"), "aiv": Var("vector_slot")}
        self._first_slot = mul(block, len(self.turns) * SLOTS)

    @property
    def bytes_per_block(self) -> int:
        return len(self.turns) * SLOTS * self.slot_bytes

    def set_up(self) -> list[Assign]:
        """What the kernel starts with, once all crossings are known."""
        return [Assign(self.slot_size, self.slot_bytes), *(Assign(turn, 0) for turn in self.turns.values())]

    @contextlib.contextmanager
    def crossing(self, sender: Core, shape: Shape, dtype: DataType, send: Callable[[Box], None]) -> Iterator[Box]:
        """`send` writes a slot, which the other core may read while the context is open."""
        out, turn = self._out, self.turns[sender]
        self.slot_bytes = max(self.slot_bytes, round_up(math.prod(shape) * dtype.get_byte(), _SLOT_ALIGNMENT))
        start = mul(add(self._first_slot, SLOTS if sender == "aiv" else 0, turn), self.slot_size)
        signals = handshake(sender)
        out.fragment.append(signals.await_free)
        offset: Expr = out.let("slot", calc("floordiv", start, dtype.get_byte()))
        slot = Box(View(self._tensor, dtype, shape, strided.dense_strides(shape), offset), shape, shape)
        send(slot)
        out.fragment += [Assign(turn, calc("mod", add(turn, 1), SLOTS)), signals.ready, signals.await_ready]
        yield slot
        out.fragment.append(signals.free)


class Handshake(NamedTuple):
    """The signals with which one tile crosses, in their order: two of the sender's, then two of the receiver's."""

    await_free: Signal
    ready: Signal
    await_ready: Signal
    free: Signal


def handshake(sender: Core) -> Handshake:
    receiver: Core = "aiv" if sender == "aic" else "aic"
    return Handshake(
        Signal(sender, sender, "free"),
        Signal(sender, sender, "ready", SENDING_PIPE[sender]),
        Signal(receiver, sender, "ready"),
        Signal(receiver, sender, "free", "MTE2"),
    )
