"""Shapes: broadcasting, the chip's units of data, and the axes that an op takes."""

from __future__ import annotations

from pypto.language import MemorySpace
from pypto.ops.chips import BLOCK_BYTES, FRACTAL
from pypto_core import DYNAMIC, Value

from ..problems import LATER, Problem, miscomputed, refused
from ..source.signatures import Level
from .uses import BINARY, EXPANSIONS, MATMULS, ROW_REDUCTIONS, UNARY, Use, rule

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


def _misaligned(tile: Value) -> Problem | None:
    """A tile of one column is laid out by columns, and any other by rows."""
    is_column = len(tile.shape) == 2 and tile.shape[1] == 1
    count, unit = (tile.shape[0], "column") if is_column else (tile.shape[-1], "row")
    if not tile.is_tile or count * tile.dtype.bits % (8 * BLOCK_BYTES) == 0 or (count == 1 and not is_column):
        return None
    step = 8 * BLOCK_BYTES // tile.dtype.bits
    what = f"a tile of {list(tile.shape)} {tile.dtype.name}: a {unit} must be a multiple of {BLOCK_BYTES} bytes"
    return refused(what, f"round {count} up to a multiple of {step}, and give the true extent as valid_shape=")


@rule(f"load {BINARY} {UNARY} {EXPANSIONS} {ROW_REDUCTIONS}")
def _alignment(use: Use) -> Problem | None:
    if use.op.name in ("cmp", "tile.cmp") or use.op.args.get("target_memory") not in (None, MemorySpace.Vec):
        return None
    operands = [value for value in use.op.operands if value.producer and value.producer.name != "slice"]
    if any(value.is_tile and _misaligned(value) for value in operands):  # the fault is reported where it begins
        return None
    return next((_misaligned(tile) for tile in use.op.results if tile.is_tile and tile not in use.retyped), None)


@rule(MATMULS)
def _fractals(use: Use) -> Problem | None:
    left, right = use["lhs"], use["rhs"]
    if len(left.shape) < 2 or len(right.shape) < 2 or DYNAMIC in left.shape + right.shape:
        return None
    rows, columns = use.op.result.shape[-2:]
    depth = left.shape[-2 if use.op.args.get("a_trans") else -1]
    depth_step = 8 * BLOCK_BYTES // left.dtype.bits
    if (rows != 1 and rows % FRACTAL) or columns % FRACTAL or depth % depth_step:
        fix = f"pad M and N to multiples of {FRACTAL} and K to one of {depth_step}; valid_shape= gives the true extents"
        return refused(f"a matmul with M={rows}, K={depth} and N={columns}, which are no whole fractals", fix)
    return None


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
