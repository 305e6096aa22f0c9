"""Shapes: broadcasting, and the axes that an op takes."""

from __future__ import annotations

import math

from pypto.language import MemorySpace
from pypto_core import DYNAMIC, Value

from ..problems import LATER, Problem, miscomputed, refused
from ..source.signatures import Level
from .uses import BINARY, EXPANSIONS, Use, rule

_EXPANDING = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "maximum": "max", "minimum": "min"}
"""The ending of the `row_expand_` and `col_expand_` op that does the work of each."""


def _squeezed(value: Value) -> tuple[int, ...]:
    """Its shape without leading unit axes, which upstream flattens away."""
    shape = value.shape
    while len(shape) > 1 and shape[0] == 1:
        shape = shape[1:]
    return shape


@rule(BINARY)
def _broadcast(use: Use) -> Problem | None:
    operands = use.arrays("lhs", "rhs")
    if len(operands) < 2 or _squeezed(operands[0]) == _squeezed(operands[1]):
        return None
    (left, right), name = (value.shape for value in operands), use.op.name
    if DYNAMIC in left + right:
        return None
    has_column = (left[-1] == 1) != (right[-1] == 1)
    if has_column and use.level is not Level.TILE and name in ("add", "sub", "mul", "div"):
        column, matrix = (left, right) if left[-1] == 1 else (right, left)
        is_expanded = len(left) == len(right) == 2 and column[0] == matrix[0]  # to the `row_expand_` op
        if is_expanded and (column is right or name in ("add", "mul")):
            return None
    axis = "row" if has_column else "col"
    fix = f"repeat the smaller one with pl.{axis}_expand"
    if name in _EXPANDING:
        fix = f"write pl.{axis}_expand_{_EXPANDING[name]}(matrix, vector), or {fix}"
    shapes = f"{list(left)} and {list(right)}"
    if name == "div":
        return refused(f"pl.div of the shapes {shapes}", fix)
    return miscomputed(f"{use.name} does not broadcast {shapes} as NumPy does", fix)


@rule("sel addc subc addsc subsc")
def _other_broadcast(use: Use) -> Problem | None:
    operands = use.arrays("lhs", "rhs", "rhs2")
    shapes = dict.fromkeys(value.shape for value in operands)
    if len(set(map(_squeezed, operands))) < 2 or any(DYNAMIC in shape for shape in shapes):
        return None
    what = f"{use.name} does not broadcast {' and '.join(str(list(shape)) for shape in shapes)}"
    return miscomputed(what, "repeat the smaller one with pl.col_expand or pl.row_expand")


@rule(EXPANSIONS)
def _short_vector(use: Use) -> Problem | None:
    arrays = use.arrays("lhs", "rhs")
    if len(arrays) < 2 or math.prod(arrays[1].shape) != 1:
        return None
    axis, other = (-2, "col") if use.op.name.startswith("row") else (-1, "row")
    if len(arrays[0].shape) < 2 or arrays[0].shape[axis] in (1, DYNAMIC):
        return None
    fix = f"take the number with pl.read and use it as a scalar, or repeat it with pl.{other}_expand"
    return miscomputed(f"{use.name} does not repeat a single element", fix)


@rule("matmul matmul_acc")
def _flags_on_tiles(use: Use) -> Problem | None:
    if use.level is not Level.TILE:
        return None
    if use["a_trans"] or use["b_trans"]:
        return refused("a_trans= and b_trans= on tiles", "multiply pl.tile.transpose_view(operand)")
    if use.op.args.get("out_dtype") not in (None, use.op.result.dtype):
        return refused("a narrower out_dtype= on tiles", "leave it out, and convert the result with pl.cast")
    return None


@rule("arange")
def _rows_of_numbers(use: Use) -> Problem | None:
    *rows, columns = use["shape"]
    if columns == 1 or any(count != 1 for count in rows):
        return refused("pl.arange of anything but one row", "make [1, n], and then pl.col_expand or pl.reshape it")
    return None


@rule("gather")
def _gather_axis(use: Use) -> Problem | None:
    rank = len(use["input"].shape)
    if use["index"] is None:
        return None
    if use["dim"] is None:
        return refused(f"pl.gather without dim={LATER}", "give dim=-1, with an index for each row")
    if rank == 3 or (rank == 2 and use["dim"] % rank == 1):
        return None
    return refused(f"pl.gather along axis {use['dim']} of {rank}", "gather along the last of two axes")


@rule("scatter")
def _scatter_axis(use: Use) -> Problem | None:
    rank = len(use["input"].shape)
    if use["dim"] is None or (rank == 2 and use["dim"] % rank == 1):
        return None
    return refused(f"pl.scatter along axis {use['dim']} of {rank}", "scatter along the last of two axes")


@rule("transpose")
def _batch_axis(use: Use) -> Problem | None:
    rank = len(use["input"].shape)
    if rank > 2 and min(use["axis1"] % rank, use["axis2"] % rank) < rank - 2:
        return refused("a transpose in a kernel of any but the last two axes", "take this view in orchestration")
    return None


@rule("concat set_validshape")
def _of_matrices(use: Use) -> Problem | None:
    if len(use.op.result.shape) != 2:
        return refused(f"{use.name} of anything but two axes", "pl.reshape it to two first")
    return None


@rule("load")
def _load_target(use: Use) -> Problem | None:
    if use["target_memory"] not in (None, MemorySpace.Vec, MemorySpace.Mat):
        return refused(f"a load into {use['target_memory'].name}", "load into Mat, and then pl.move")
    return None


@rule("slice")
def _clamped_tile(use: Use) -> Problem | None:
    if use["clamp"] and use.level is Level.TILE:
        return refused("clamp= on a slice of a tile", "clamp the pl.load, or give valid_shape=")
    return None
