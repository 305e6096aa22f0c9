"""Shapes: broadcasting, the chip's units of data, and the axes that an op takes."""

from __future__ import annotations

import math

from pypto.language import MemorySpace
from pypto.ops.chips import BLOCK_BYTES, FRACTAL
from pypto_core import DYNAMIC, DataType, Value

from ..problems import LATER, Problem, miscomputed, refused
from ..source.signatures import Level
from .uses import BINARY, COLUMN_REDUCTIONS, EXPANSIONS, MATMULS, ROW_REDUCTIONS, UNARY, Use, rule

_EXPANDING = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "maximum": "max", "minimum": "min"}
"""The ending of the `row_expand_` and `col_expand_` op that does the work of each."""
_VECTOR_WORK = f"{BINARY} {UNARY} {EXPANSIONS} {ROW_REDUCTIONS} {COLUMN_REDUCTIONS}"
_MAKE_TILES = "full tile.full arange transpose reshape concat"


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


def misaligned(shape: tuple[int, ...], dtype: DataType) -> Problem | None:
    """For a tile in Vec. One of a single column is laid out by columns, and any other by rows."""
    if not shape or DYNAMIC in shape:
        return None
    is_column = len(shape) == 2 and shape[1] == 1
    count, unit = (shape[0], "column") if is_column else (shape[-1], "row")
    if count * dtype.bits % (8 * BLOCK_BYTES) == 0 or (count == 1 and not is_column):
        return None
    step = 8 * BLOCK_BYTES // dtype.bits
    what = f"a tile of {list(shape)} {dtype.name}: a {unit} must be a multiple of {BLOCK_BYTES} bytes"
    return refused(what, f"round {count} up to a multiple of {step}, and give the true extent as valid_shape=")


def _is_loaded(value: Value) -> bool:
    """Whether upstream makes a tile of this operand where an op takes it: a tensor, or a slice of one."""
    maker = value.producer
    return value.is_tensor or bool(value.is_tile and maker and maker.name == "slice" and maker["input"].is_tensor)


@rule(f"load {_MAKE_TILES} {_VECTOR_WORK}")
def _alignment(use: Use) -> Problem | None:
    if use.op.args.get("target_memory") not in (None, MemorySpace.Vec):
        return None
    made = [value for value in use.op.operands if value.is_tile and value.producer and value.producer.name != "slice"]
    if any(misaligned(tile.shape, tile.dtype) for tile in made):  # the fault is reported where it begins
        return None
    tiles = [] if use.op.name in ("cmp", "tile.cmp") else [value for value in use.op.results if value.is_tile]
    if use.op.name in _VECTOR_WORK.split():
        tiles += filter(_is_loaded, use.op.operands)
    return next(filter(None, (misaligned(tile.shape, tile.dtype) for tile in tiles if tile not in use.retyped)), None)


@rule("assemble op.assign")
def _alignment_of_a_copy(use: Use) -> Problem | None:
    source = use["source"]
    is_copy = use.in_kernel and use["target"].is_tensor and isinstance(source, Value) and _is_loaded(source)
    return misaligned(source.shape, source.dtype) if is_copy else None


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
