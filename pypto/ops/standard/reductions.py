"""Ops along rows and columns: reductions, which see only the valid box, and their broadcasting counterparts."""

from __future__ import annotations

from pypto_core import Composite, OperandError, Value, describe

from .. import primitives as prim
from ..boxes import as_matrix, as_tile, boxed, converted, elementwise, reshaped, valid, with_rank
from ..kinds import Data, Scalar
from ..primitives.compute import Reduction
from .catalog import family, standard

_AXIS = {"row": -1, "col": -2}
_NOUN = {"row": "row", "col": "column"}


def _reduction(line: str, fn: Reduction, what: str) -> Composite[..., Value]:
    def op(input: Data, tmp_tile: Data | None = None) -> Value:
        x = as_tile(input) if line == "row" else as_matrix(input)
        axis, box = len(x.shape) + _AXIS[line], valid(x)
        return boxed(prim.reduce(fn, x, axis, box[axis]), (*box[:axis], 1, *box[axis + 1 :]))

    return family(f"{line}_{fn}", f"{what} of each {_NOUN[line]}'s valid elements.", op)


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


def _expansion(line: str, fn: str, doc: str) -> Composite[..., Value]:
    def op(lhs: Data, rhs: Data, tmp: Data | None = None) -> Value:
        vector = _vector(line, lhs, rhs)
        if fn == "expdif":
            return elementwise("exp", elementwise("sub", lhs, vector))
        return elementwise(fn, lhs, vector)

    doc = f"{doc}, where `rhs` holds one value per {_NOUN[line]}."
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
    return boxed(prim.fill(scalar, like.shape, like.dtype), valid(like))


def spread(source: Value, like: Value) -> Value:
    """`source` repeated along its unit axes to the shape and dtype of `like`."""
    return prim.broadcast(converted(with_rank(as_tile(source), len(like.shape)), like.dtype), like.shape)
