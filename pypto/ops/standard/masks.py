"""Packed masks, and selection by them. Bit n of a row's bytes, counted from the lowest, stands for column n."""

from __future__ import annotations

import itertools
import math

from pypto_core import DataType, Op, Operand, OperandError, Value, current_builder, describe

from .. import primitives as prim
from .. import scalars
from ..boxes import as_matrix, as_tile, boxed, comparison, converted, elementwise, origin, valid, with_rank
from ..kinds import Data, Scalar
from ..promotion import common_dtype, element_for
from .catalog import standard
from .reductions import expands

_ROW_BYTES = 32
KEEP_ELEMENTS = (
    prim.map_,
    prim.convert,
    prim.move,
    prim.reshape,
    prim.permute,
    prim.window,
    prim.broadcast,
    prim.insert,
)


def _bit_values(count: int) -> Value:
    """1, 2, 4 ... 128 in each of `count` rows."""
    return prim.broadcast(prim.map_("shl", (1, prim.iota((1, 8), 1))), (count, 8))


def _packed(truths: Value) -> Value:
    *rows, columns = truths.shape
    *valid_rows, valid_columns = valid(truths)
    width = -(-columns // 8)
    count = math.prod(rows) * width
    bits = prim.fill(0, (*rows, 8 * width), DataType.INT32)
    bits = prim.insert(bits, converted(truths, DataType.INT32), origin(bits), valid(truths))
    sums = prim.reduce("sum", prim.map_("mul", (prim.reshape(bits, (count, 8)), _bit_values(count))), 1, 8)
    used = scalars.apply("floordiv", scalars.apply("add", valid_columns, 7), 8)
    packed = prim.convert(prim.reshape(sums, (*rows, width)), DataType.UINT8, "none")
    if width % _ROW_BYTES:
        zeros = prim.fill(0, (*rows, width + -width % _ROW_BYTES), DataType.UINT8)
        packed = prim.insert(zeros, packed, origin(packed), packed.shape)
    return boxed(packed, (*valid_rows, used))


def _unpacked(mask: Value, like: Value) -> Value:
    *rows, columns = like.shape
    width = -(-columns // 8)
    raw = prim.bitcast(mask, DataType.UINT8)
    if any(have < needed for have, needed in zip(raw.shape, (*rows, width), strict=True)):
        raise OperandError(
            f"{describe(mask)} has no bit for each element of {describe(like)}", fix="make it with pl.tile.cmp"
        )
    count = math.prod(rows) * width
    used = prim.convert(prim.window(raw, origin(raw), (*rows, width)), DataType.INT32, "none")
    bits = prim.map_("and", (prim.reshape(used, (count, 1)), _bit_values(count)))
    return prim.map_("ne", (prim.window(prim.reshape(bits, (*rows, 8 * width)), origin(raw), like.shape), 0))


def _holds_numbers(mask: Value, like: Value) -> bool:
    """Whether a mask has one element per column, as `pl.cmp` makes it, and not one bit."""
    if not mask.dtype.is_integer:
        return True
    if not current_builder().knows_boxes:  # only the result's type is wanted, and its origin is not yet in view
        return all(n in (1, size) for n, size in zip(mask.shape, like.shape, strict=True))
    seen, pending, is_carried = {mask}, [mask], False
    while pending:
        value = pending.pop()
        if value.dtype is DataType.BOOL:
            return True
        if value.producer is None or value.producer.regions:
            is_carried = True
        elif value.producer.definition in KEEP_ELEMENTS:
            unseen = {operand for operand in value.producer.operands if operand.is_tile} - seen
            seen |= unseen
            pending += unseen
    if is_carried and mask.shape == like.shape and mask.dtype is not DataType.UINT8:
        raise OperandError(
            f"{describe(mask)} comes out of a loop or a branch, and could hold either bits or 0 and 1",
            fix="compare it here: pl.tile.cmps(mask, 0, cmp_type=1)",
        )
    return False


@standard("tile.cmp", also="cmps")
def compare_packed(lhs: Data, rhs: Data | Scalar, cmp_type: int = 0) -> Value:
    """As `cmp`, as a UINT8 mask with one bit per element, whose rows are padded to a multiple of 32 bytes."""
    return _packed(elementwise(comparison(cmp_type), as_matrix(lhs), rhs))


def _selected(mask: Value, chosen: Value, otherwise: Operand) -> Value:
    first = as_matrix(chosen)
    if isinstance(otherwise, Value) and not otherwise.is_scalar:
        otherwise = with_rank(as_tile(otherwise), len(first.shape))
    else:
        first = converted(first, common_dtype((first, otherwise)))
    mask = with_rank(as_tile(mask), len(first.shape))
    truths = converted(mask, DataType.BOOL) if _holds_numbers(mask, first) else _unpacked(mask, first)
    result = prim.select(truths, first, element_for(first.dtype, otherwise))
    if result.shape != first.shape:
        raise OperandError(f"{describe(chosen)} is smaller than the other operands", fix="give them one shape")
    return boxed(result, valid(first))


@standard()
def sel(mask: Data, lhs: Data, rhs: Data, tmp: Data | None = None) -> Value:
    """`lhs` where the mask holds and `rhs` elsewhere. The mask is packed bits, or the 0 and 1 of `pl.cmp`."""
    return _selected(mask, lhs, rhs)


@standard()
def sels(mask: Data, src: Data, tmp: Data | None, scalar: Scalar) -> Value:
    """As `sel`, with a scalar where the mask does not hold."""
    return _selected(mask, src, scalar)


@standard("tile.select", cond="mask")
def select(mask: Data, on_true: Data | Scalar, on_false: Data | Scalar) -> Value:
    """As `sel`, with no scratch. One of the two branches may be a scalar."""
    if not isinstance(on_true, Value) or on_true.is_scalar:
        if not isinstance(on_false, Value) or on_false.is_scalar:
            raise OperandError("both branches are scalars, so the result has no shape", fix="make one with pl.full")
        on_true = expands(on_false, on_true)
    if isinstance(on_false, Value) and not on_false.is_scalar:
        return sel(mask, on_true, on_false)
    return sels(mask, on_true, None, on_false)


def is_ambiguous(op: Op) -> bool:
    """Whether an op is a selection whose mask, by its type alone, could hold either bits or a number per element."""
    if op.definition not in (sel, sels, select) or not op["mask"].dtype.is_integer:
        return False
    shape, like = op["mask"].shape, op.result.shape
    return all(n in (1, size) for n, size in itertools.zip_longest(shape[::-1], like[::-1], fillvalue=1))
