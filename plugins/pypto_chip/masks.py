"""The rules for BOOL tiles. A choice compares on the spot where it can, and the planner drops the mask it passed over.

A mask that is kept holds one byte, 0 or 1, for each element.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from pypto.ops import primitives as prim
from pypto.ops.scalar_functions import COMPARISONS
from pypto_core import DataType, Op, Value

from . import vector
from .strided import Strided
from .tiles import Tiles

_WIDE = DataType.FP16
"""The vector unit compares and chooses in no fewer bits, and both chips convert it to and from bytes."""


def _widened(tiles: Tiles, arg: Any) -> vector.Input:
    item = tiles.input(arg)
    if not isinstance(item, Strided) or item.dtype.bits > 8 or item.dtype.is_float:
        return item
    numbers = attrs.evolve(item, dtype=DataType.UINT8) if item.dtype is DataType.BOOL else item
    return vector.convert(tiles.out, numbers, _WIDE, "none")


def _test(mask: Value) -> tuple[str, Sequence[Any]] | None:
    """The comparison that makes a mask."""
    op = mask.producer
    if op and op.definition is prim.map_ and op["fn"] in COMPARISONS:
        return op["fn"], op["args"]
    return ("ne", (op["x"], 0)) if op and op.definition is prim.convert else None


def chosen(tiles: Tiles, mask: Value, choices: Sequence[Any], shape: tuple[int, ...], dtype: DataType) -> Strided:
    fn, compared = _test(mask) or ("ne", (mask, 0))
    operands = [_widened(tiles, arg) for arg in compared]
    if dtype.bits > 8 or dtype.is_float:
        return vector.select(tiles.out, fn, operands, [tiles.input(arg) for arg in choices], shape, dtype)
    wide = vector.select(tiles.out, fn, operands, [_widened(tiles, arg) for arg in choices], shape, _WIDE)
    narrow = DataType.UINT8 if dtype is DataType.BOOL else dtype
    return attrs.evolve(vector.convert(tiles.out, wide, narrow, "none"), dtype=dtype)


def kept(tiles: Tiles, op: Op) -> Strided:
    """The result of a comparison, of a logical function, or of a conversion to BOOL."""
    out, mask = tiles.out, op.result
    if _test(mask):
        return chosen(tiles, mask, (1, 0), mask.shape, mask.dtype)
    args = [_widened(tiles, arg) for arg in op["args"]]
    if op["fn"] in ("and", "or"):
        wide = vector.elementwise(out, "min" if op["fn"] == "and" else "max", args, mask.shape, _WIDE)
    else:
        difference = vector.elementwise(out, "sub", [*args, 1][:2], mask.shape, _WIDE)
        wide = vector.elementwise(out, "abs", [difference], mask.shape, _WIDE)
    return attrs.evolve(vector.convert(out, wide, DataType.UINT8, "none"), dtype=DataType.BOOL)
