"""Ops along rows and columns: reductions, which see only the valid box, and their broadcasting counterparts."""

from __future__ import annotations

import math

from pypto_core import Composite, DataType, OperandError, Value, describe
from pypto_core.definitions import only_if_given

from .. import control, scalars
from .. import primitives as prim
from ..boxes import (
    as_matrix,
    as_tile,
    boxed,
    converted,
    elementwise,
    origin,
    reshaped,
    static,
    valid,
    with_rank,
)
from ..chips import BLOCK_BYTES
from ..kinds import Data, Index, Scalar
from ..primitives.compute import Reduction
from ..promotion import element_for
from .catalog import family, standard
from .memory import written

_AXIS = {"row": -1, "col": -2}
_NOUN = {"row": "row", "col": "column"}


def _row(stack: Value, place: Index) -> Value:
    return prim.window(stack, (0, place, 0), (stack.shape[0], 1, stack.shape[2]))


def _summed_in_turn(stack: Value, count: Index) -> Value:
    def with_next(n: Value, total: Value) -> list[Value]:
        return [prim.map_("add", (total, _row(stack, scalars.apply("add", n, 1))))]

    return control.repeat(scalars.apply("sub", count, 1), [_row(stack, 0)], with_next)[0]


def _summed_in_pairs(stack: Value, count: Index) -> Value:
    """Each level adds neighbours, and an odd row out to the first sum."""
    matrices, rows, columns = stack.shape
    if rows == 1:
        return stack
    half = rows // 2
    pairs = prim.reshape(prim.window(stack, (0, 0, 0), (matrices, 2 * half, columns)), (matrices, half, 2 * columns))
    left, right = (prim.window(pairs, (0, 0, start), (matrices, half, columns)) for start in (0, columns))
    sums, last = prim.map_("add", (left, right)), _row(stack, scalars.apply("max", scalars.apply("sub", count, 1), 0))

    def starting_with(first: Value) -> list[Value]:
        return [prim.insert(sums, first, (0, 0, 0), first.shape)]

    is_odd = scalars.apply("mod", count, 2)
    (level,) = control.branch(is_odd, lambda: starting_with(prim.map_("add", (_row(sums, 0), last))), lambda: [sums])
    (level,) = control.branch(scalars.apply("gt", count, 1), lambda: [level], lambda: starting_with(last))
    assert isinstance(level, Value)
    return _summed_in_pairs(level, scalars.apply("floordiv", count, 2))


def _narrow_column_sums(x: Value, in_pairs: bool) -> Value:
    """The chip adds whole rows, so a 16-bit sum is rounded at every step, and the order shows."""
    *leading, rows, columns = x.shape
    stack, count = prim.reshape(x, (math.prod(leading), rows, columns)), valid(x)[-2]
    total = (_summed_in_pairs if in_pairs else _summed_in_turn)(stack, count)
    return prim.reshape(prim.select(prim.fill(count, (1, 1, 1), DataType.BOOL), total, 0), (*leading, 1, columns))


def _reduction(line: str, fn: Reduction, what: str) -> Composite[..., Value]:
    def reduced(input: Value, in_pairs: bool) -> Value:
        x = as_tile(input) if line == "row" else as_matrix(input)
        axis, box = len(x.shape) + _AXIS[line], valid(x)
        is_narrow_sum = (line, fn) == ("col", "sum") and x.dtype in (DataType.FP16, DataType.BF16)
        result = _narrow_column_sums(x, in_pairs) if is_narrow_sum else prim.reduce(fn, x, axis, box[axis])
        return boxed(result, (*box[:axis], 1, *box[axis + 1 :]))

    def op(input: Data, tmp_tile: Data | None = None) -> Value:
        return reduced(input, in_pairs=False)

    @only_if_given("is_binary")
    def col_sum(input: Data, tmp_tile: Data | None = None, *, is_binary: bool = False) -> Value:
        return reduced(input, in_pairs=is_binary or tmp_tile is not None)

    doc = f"{what} of each {_NOUN[line]}'s valid elements."
    if (line, fn) == ("col", "sum"):
        return family("col_sum", f"{doc} With `is_binary` or `tmp_tile`, 16-bit rows are added in pairs.", col_sum)
    return family(f"{line}_{fn}", doc, op)


def _vector(line: str, target: Value, vector: Value) -> Value:
    """One value per row (a column vector) or per column (a row vector), in the target's rank."""
    tile, axis = as_tile(vector), _AXIS[line]
    if line == "row" and tile.shape == (1, *target.shape[-2:-1]):
        tile = reshaped(tile, tile.shape[::-1])
    tile = with_rank(tile, max(len(target.shape), len(tile.shape), 2))
    if tile.shape[axis] != 1:
        wanted = "[rows, 1]" if line == "row" else "[1, columns]"
        raise OperandError(f"{describe(vector)} is not one value per {_NOUN[line]}", fix=f"pass a {wanted} tile")
    return tile


def _repeated_block(target: Value, blocks: Value) -> Value | None:
    """In place of one value per row, the chip takes one 32-byte block per row, and repeats it along the row."""
    width = BLOCK_BYTES // blocks.dtype.get_byte()
    if len(target.shape) != 2 or blocks.shape != (target.shape[0], width):
        return None
    rows, columns = target.shape
    count = -(-columns // width)
    repeated = prim.broadcast(prim.reshape(as_tile(blocks), (rows, 1, width)), (rows, count, width))
    return prim.window(prim.reshape(repeated, (rows, count * width)), (0, 0), (rows, columns))


def _expansion(line: str, fn: str, doc: str) -> Composite[..., Value]:
    def op(lhs: Data, rhs: Data, tmp: Data | None = None) -> Value:
        vector = ((line, fn) == ("row", "add") and _repeated_block(lhs, rhs)) or _vector(line, lhs, rhs)
        if fn == "expdif":
            return elementwise("exp", elementwise("sub", lhs, vector))
        return elementwise(fn, lhs, vector)

    doc = f"{doc}, where `rhs` holds one value per {_NOUN[line]}."
    doc += " It may hold a 32-byte block per row instead, which is repeated." * ((line, fn) == ("row", "add"))
    return family(f"{line}_expand_{fn}", doc, op, row_vec="rhs", col_vec="rhs")


def _repetition(line: str) -> Composite[..., Value]:
    def op(lhs: Data, rhs: Data) -> Value:
        target = as_matrix(lhs)
        return boxed(prim.broadcast(with_rank(_vector(line, lhs, rhs), len(target.shape)), target.shape), valid(target))

    doc = f"`rhs`, which holds one value per {_NOUN[line]}, repeated to the shape of `lhs`."
    return family(f"{line}_expand", doc, op, target="lhs", row_vec="rhs", col_vec="rhs")


_REDUCTIONS: dict[Reduction, str] = {
    "sum": "The sum",
    "prod": "The product",
    "max": "The greatest",
    "min": "The least",
    "argmax": "The INT32 place of the first greatest",
    "argmin": "The INT32 place of the first least",
}
_EXPANSIONS = {
    "add": "`lhs + rhs`",
    "sub": "`lhs - rhs`",
    "mul": "`lhs * rhs`",
    "div": "`lhs / rhs`",
    "max": "`maximum(lhs, rhs)`",
    "min": "`minimum(lhs, rhs)`",
    "expdif": "`exp(lhs - rhs)`",
}
for _line in _AXIS:
    _repetition(_line)
    for _reduce, _what in _REDUCTIONS.items():
        _reduction(_line, _reduce, _what)
    for _fn, _doc in _EXPANSIONS.items():
        _expansion(_line, _fn, _doc)


@standard()
def expands(target: Data, scalar: Scalar) -> Value:
    """A scalar repeated to the shape and dtype of `target`."""
    like = as_tile(target)
    return boxed(prim.fill(element_for(like.dtype, scalar), like.shape, like.dtype), valid(like))


@standard()
def expand_clone(src: Data, target: Data) -> Value:
    """Write `src`, repeated along its unit axes, over all of `target`. A tensor is changed in place."""
    shape = static(target.shape, f"filling {describe(target)}")
    tile = with_rank(as_tile(src), len(shape))
    box = [have if n == size else size for have, n, size in zip(valid(tile), tile.shape, shape, strict=True)]
    return written(target, boxed(prim.broadcast(tile, shape), box), origin(target))


def spread(source: Value, like: Value) -> Value:
    """`source` repeated along its unit axes to the shape and dtype of `like`."""
    return prim.broadcast(converted(with_rank(as_tile(source), len(like.shape)), like.dtype), like.shape)
