"""The conditions that single instructions put on their operands."""

from __future__ import annotations

from pypto.ops.chips import FRACTAL, Chip, dtypes
from pypto_core import DataType

from ..code import GlobalRef, Instruction, TileRef
from ..units import per_block
from .opcodes import Limit

MAX_MATMUL_EXTENT = 4095
MAX_TRANSFER_ROWS = 4095

_ATOMIC = dtypes("FP16 BF16 FP32 INT8 INT16 INT32")
_OUT_OF_ACC = {DataType.FP32: dtypes("FP32 FP16 BF16"), DataType.INT32: dtypes("INT32")}


def cast_advice(allowed: frozenset[DataType]) -> str:
    """The fix for an operand whose dtype is none of these."""
    names = sorted(map(str, allowed - {DataType.INDEX})) or ["FP32"]
    return f"convert with pl.cast to one of {', '.join(names)}"


def _target_dtype(instruction: Instruction) -> DataType:
    assert isinstance(instruction.target, TileRef | GlobalRef)
    return instruction.target.dtype


def _atomic_dtype(instruction: Instruction, chip: Chip) -> str:
    dtype = _target_dtype(instruction)
    if instruction.mode and dtype not in _ATOMIC:
        return f"{chip.name} has no instruction for this: an atomic {instruction.name} does not take {dtype}"
    return ""


def _transfer_rows(instruction: Instruction, chip: Chip) -> str:
    rows = instruction.tiles[0].rows
    if rows > MAX_TRANSFER_ROWS:
        return f"this moves {rows} rows, and one {instruction.name} takes at most {MAX_TRANSFER_ROWS}"
    return ""


def _one_hop(instruction: Instruction, chip: Chip) -> str:
    target, source, *_ = instruction.tiles
    if target.dtype not in chip.conversions.get(source.dtype, ()):
        return f"cannot make {target.dtype} of {source.dtype}"
    return ""


def _one_shape(instruction: Instruction, chip: Chip) -> str:
    shapes = {(tile.rows, tile.cols) for tile in instruction.tiles}
    return "has tiles of two shapes" if len(shapes) > 1 else ""


def _product_shapes(instruction: Instruction, chip: Chip) -> str:
    acc, *_, left, right = instruction.tiles
    if (left.rows, left.cols, right.cols) != (acc.rows, right.rows, acc.cols) or left.dtype is not right.dtype:
        return "has operands that do not match"
    if max(left.rows, left.cols, right.cols) > MAX_MATMUL_EXTENT:
        return f"has an extent above {MAX_MATMUL_EXTENT}"
    return ""


def _whole_fractals(instruction: Instruction, chip: Chip) -> str:
    part, whole = instruction.tiles
    unit = max(FRACTAL, per_block(part.dtype))
    corner = instruction.sources[1:]
    if part.kind == "Left" and whole.kind == "MatT" and part.rows % unit:
        return "transposes a part of a square"
    for start, n, size in zip(corner, (part.rows, part.cols), (whole.rows, whole.cols), strict=True):
        if isinstance(start, int) and (start % unit or start + n > size):
            return "starts off a fractal, or ends outside its source"
    return ""


def _out_of_acc(instruction: Instruction, chip: Chip) -> str:
    dtype = _target_dtype(instruction)
    if dtype not in _OUT_OF_ACC.get(instruction.tiles[-1].dtype, ()):
        return f"cannot make {dtype} of an accumulator"
    return ""


def _rows_of_acc(instruction: Instruction, chip: Chip) -> str:
    (acc,), (_, *top) = instruction.tiles, instruction.sources
    for first in (n for n in top if isinstance(n, int)):
        rows = acc.valid[0] if isinstance(acc.valid[0], int) else 1
        if first < 0 or first % FRACTAL or first + rows > acc.rows:
            return "starts off a fractal, or ends outside its source"
    return ""


ATOMIC_DTYPE = Limit(_atomic_dtype, fix=cast_advice(_ATOMIC))
TRANSFER_ROWS = Limit(_transfer_rows)
ONE_HOP = Limit(_one_hop)
ONE_SHAPE = Limit(_one_shape)
PRODUCT_SHAPES = Limit(_product_shapes)
WHOLE_FRACTALS = Limit(_whole_fractals)
OUT_OF_ACC = Limit(_out_of_acc)
ROWS_OF_ACC = Limit(_rows_of_acc)
