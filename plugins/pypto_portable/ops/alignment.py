"""The chip's units of data: blocks of 32 bytes in Vec, and fractals in the cube."""

from __future__ import annotations

from pypto.language import MemorySpace
from pypto.ops.chips import BLOCK_BYTES, FRACTAL
from pypto_core import DYNAMIC, DataType, Value

from ..problems import Problem, refused
from .uses import BINARY, COLUMN_REDUCTIONS, EXPANSIONS, MATMULS, ROW_REDUCTIONS, UNARY, Use, rule

_VECTOR_WORK = f"{BINARY} {UNARY} {EXPANSIONS} {ROW_REDUCTIONS} {COLUMN_REDUCTIONS}"
_MAKE_TILES = "full tile.full arange transpose reshape concat"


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
