"""BOOL tiles. A choice compares on the spot where it can, and `sharing` drops the mask that it passed over.

A mask that is kept holds one byte, 0 or 1, for each element.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from pypto_core import DataType, Value

from . import substitutes, vector
from .selection import rule_of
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


def chosen(tiles: Tiles, mask: Value, choices: Sequence[Any], shape: tuple[int, ...], dtype: DataType) -> Strided:
    """The first choice where the mask holds, and the second elsewhere."""
    op = mask.producer
    comparison = rule_of(op).comparison(op) if op else None
    fn, compared = comparison or ("ne", (mask, 0))
    operands = [_widened(tiles, arg) for arg in compared]
    if dtype.bits > 8 or dtype.is_float:
        return substitutes.select(tiles.out, fn, operands, [tiles.input(arg) for arg in choices], shape, dtype)
    wide = substitutes.select(tiles.out, fn, operands, [_widened(tiles, arg) for arg in choices], shape, _WIDE)
    narrow = DataType.UINT8 if dtype is DataType.BOOL else dtype
    return attrs.evolve(vector.convert(tiles.out, wide, narrow, "none"), dtype=dtype)


def kept(tiles: Tiles, mask: Value) -> Strided:
    """The result of a comparison, as a tile."""
    return chosen(tiles, mask, (1, 0), mask.shape, mask.dtype)


def combined(tiles: Tiles, fn: str, masks: Sequence[Any], shape: tuple[int, ...]) -> Strided:
    """A logical function of masks."""
    out, args = tiles.out, [_widened(tiles, mask) for mask in masks]
    if fn in ("and", "or"):
        wide = vector.elementwise(out, "min" if fn == "and" else "max", args, shape, _WIDE)
    else:
        difference = vector.elementwise(out, "sub", args if fn == "xor" else [*args, 1], shape, _WIDE)
        wide = vector.elementwise(out, "abs", [difference], shape, _WIDE)
    return attrs.evolve(vector.convert(out, wide, DataType.UINT8, "none"), dtype=DataType.BOOL)
