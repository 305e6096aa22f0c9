"""Moves within the vector buffer, by the widest instruction that the two layouts allow."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from pypto.ops import meanings
from pypto_core import DataType, Shape
from pypto_machine.code import TileRef
from pypto_machine.isa.headers import MAX_TRANSPOSED_SIDE, can_transpose, transpose_scratch
from pypto_machine.isa.table import GATHER_PATTERNS
from pypto_machine.scalars import Expr, Var, add, calc, dot, is_multiple, mul, positive
from pypto_machine.units import per_block, round_up

from . import strided
from .strided import Strided
from .writer import Writer

WORDS = {2: DataType.INT16, 4: DataType.INT32}
SIGNED = {1: DataType.INT8, **WORDS, 8: DataType.INT64}
"""By their size in bytes."""


class _Axis(NamedTuple):
    """An axis of a copy: its size, how much of it is copied, and its strides in the target and the source."""

    size: int
    used: Expr
    to: int
    of: int


def moved_as(dtype: DataType) -> DataType:
    """What only moves an 8-bit float takes it for a byte, since not every chip and unit knows those."""
    return DataType.UINT8 if dtype.is_float and dtype.bits == 8 else dtype


def for_moving(view: Strided) -> Strided:
    return attrs.evolve(view, dtype=moved_as(view.dtype))


def everything(view: Strided) -> TileRef:
    """All of a view's buffer as one row, for the scalar unit to index."""
    count = view.buffer.size // view.dtype.get_byte()
    return TileRef(view.buffer, view.dtype, 1, count, (1, count))


def element(out: Writer, view: Strided, indices: Sequence[Expr]) -> Var:
    value = Var(out.name or "element", view.dtype.is_float)
    out.emit("get", value, everything(view), add(view.offset, dot(indices, view.strides)))
    return value


def is_zero_bits(value: object) -> bool:
    """Whether it is the number 0, and not -0.0."""
    return isinstance(value, int | float) and value == 0 and math.copysign(1, value) > 0


def filled(out: Writer, value: Expr, shape: Shape, dtype: DataType) -> Strided:
    result = strided.new(out, shape, dtype)
    fill(out, result, value)
    return result


def fill(out: Writer, view: Strided, value: Expr) -> None:
    """Fill a buffer, its padding too."""
    whole = everything(view)
    if is_zero_bits(value) and view.dtype.get_byte() not in WORDS:
        words = view.buffer.size // 2
        whole, value = TileRef(view.buffer, DataType.INT16, 1, words, (1, words)), 0
    elif moved_as(view.dtype) is not view.dtype and isinstance(value, int | float):
        whole, value = everything(for_moving(view)), int(meanings.element(value, view.dtype).view("u1"))
    number = calc(whole.dtype.name, value)

    def one_by_one() -> None:
        with out.loop("n", whole.cols) as n:
            out.emit("set", whole, n, number)

    out.first_legal(lambda: out.emit("TEXPANDS", whole, number), one_by_one)


def compact(out: Writer, view: Strided) -> Strided:
    """The same elements in a buffer of their own."""
    return view if view.is_whole else copied(out, view, strided.new(out, view.shape, view.dtype))


def duplicate(out: Writer, view: Strided) -> Strided:
    """A copy that may be changed. `sharing` drops it if the original is dead."""
    if view.is_whole:
        return strided.new(out, view.shape, view.dtype, copy_of=view.buffer)
    return compact(out, view)


def operand(out: Writer, view: Strided) -> TileRef:
    return view.operand() or compact(out, view).tile


def dense(out: Writer, view: Strided) -> Strided:
    """The same elements as one row."""
    count = math.prod(view.shape)
    row = view.reshaped((1, count))
    if row is None or row.as_tile() is None:
        row = strided.new(out, (1, count), view.dtype)
        copy(out, Strided(row.buffer, view.dtype, view.shape, strided.dense_strides(view.shape)), view, view.shape)
    return row


def copied(out: Writer, source: Strided, blank: Strided) -> Strided:
    copy(out, blank, source, source.shape, pads=True)
    return blank


def copy(out: Writer, target: Strided, source: Strided, extent: Sequence[Expr], *, pads: bool = False) -> None:
    """Copy the first `extent` of a view. With `pads`, the rest of each row's last block may be written too."""
    target, source = for_moving(target), for_moving(source)
    axes: list[_Axis] = []
    for axis in map(_Axis, source.shape, extent, target.strides, source.strides):
        if axis.size == 1:
            continue
        last = axes[-1] if axes else None
        if last and axis.used == axis.size and (last.to, last.of) == (axis.to * axis.size, axis.of * axis.size):
            axes[-1] = _Axis(last.size * axis.size, mul(last.used, axis.size), axis.to, axis.of)
        else:
            axes.append(axis)
    *outer, rows, cols = [_Axis(1, 1, 1, 1)] * (2 - len(axes)) + axes
    with out.when(positive(*extent)), out.loops([axis.used for axis in outer]) as place:
        shape = rows.size, cols.size
        to = add(target.offset, dot(place, [axis.to for axis in outer]))
        of = add(source.offset, dot(place, [axis.of for axis in outer]))
        to_plane = Strided(target.buffer, target.dtype, shape, (rows.to, cols.to), to)
        of_plane = Strided(source.buffer, source.dtype, shape, (rows.of, cols.of), of)
        if not _by_vector(out, to_plane, of_plane, rows.used, cols.used, pads):
            steps = (to, rows.to, cols.to, of, rows.of, cols.of)
            out.emit("copy_elements", everything(target), everything(source), rows.used, cols.used, *steps)


def _as_words(tile: TileRef) -> TileRef:
    """The same bytes as integers that can be added, to the end of the last word."""
    size, (rows, cols) = tile.dtype.get_byte(), tile.valid
    if size in WORDS:
        return attrs.evolve(tile, dtype=WORDS[size])
    words = calc("floordiv", add(mul(cols, size), 1), 2)
    return attrs.evolve(tile, dtype=DataType.INT16, cols=tile.cols * size // 2, valid=(rows, words))


def _by_vector(out: Writer, target: Strided, source: Strided, rows: Expr, cols: Expr, pads: bool) -> bool:
    (height, width), (pitch, step), dtype = source.shape, source.strides, source.dtype
    to, size = target.as_tile(), dtype.get_byte()
    if to is None:
        return False
    to, whole_blocks = to.cut(rows, cols), pads or is_multiple(cols, per_block(dtype))
    if same := source.as_tile():
        if whole_blocks and (same.rows, same.cols) == (to.rows, to.cols):
            out.emit("TMOV", to, same.cut(rows, cols))
        elif whole_blocks or size in WORDS:
            # TMOV writes whole blocks, between tiles of one shape. Adding an integer 0 keeps every bit too.
            out.emit("TADDS", _as_words(to), _as_words(same.cut(rows, cols)), 0)
        return whole_blocks or size in WORDS
    if not whole_blocks or (rows, cols) != source.shape or size > 4:
        return False
    if step == 0 and (pitch == 0 or height == 1):
        # With their padding, the rows may be one run, which takes one instruction.
        out.emit("TEXPANDS", to.cut(rows, round_up(width, per_block(dtype))), element(out, source, (0, 0)))
    elif pitch == 0:
        out.emit("TCOLEXPAND", to, operand(out, source.window((0, 0), (1, width))))
    elif step == 0:
        out.emit("TROWEXPAND", to, strided.column(operand(out, source.window((0, 0), (height, 1)))))
    elif height > 1 and source.permuted((1, 0)).as_tile():
        return _transpose(out, target, source.permuted((1, 0)))
    else:
        return _by_pattern(out, to, source)
    return True


def _transpose(out: Writer, target: Strided, source: Strided) -> bool:
    """In as many pieces as the instruction's counts need."""
    for side in (MAX_TRANSPOSED_SIDE, 128, 32):
        pieces = list(_square_pieces(target, source, side))
        if all(can_transpose(out.chip, to, piece) for to, piece in pieces):
            for to, piece in pieces:
                out.emit("TTRANS", to, piece, scratch=strided.scratch(out, *transpose_scratch(piece), source.dtype))
            return True
    return False


def _square_pieces(target: Strided, source: Strided, side: int) -> Iterator[tuple[TileRef, TileRef]]:
    """The parts of a transpose's target, each with its part of the source."""
    height, width = source.shape
    for top, left in itertools.product(range(0, height, side), range(0, width, side)):
        shape = min(side, height - top), min(side, width - left)
        to, piece = target.window((left, top), shape[::-1]).as_tile(), source.window((top, left), shape).as_tile()
        assert to and piece
        yield to, piece


def _by_pattern(out: Writer, to: TileRef, source: Strided) -> bool:
    (height, width), (pitch, step) = source.shape, source.strides
    if step not in (2, 4) or not isinstance(source.offset, int) or source.dtype.get_byte() not in WORDS:
        return False
    phase = source.offset % step
    around = Strided(source.buffer, source.dtype, (height, width * step), (pitch, 1), source.offset - phase).as_tile()
    if around is None or to.cols != width:
        return False
    out.emit("TGATHER", to, around, mode=GATHER_PATTERNS[step, phase])
    return True
