"""What a cast does beyond `convert`: saturation, and packing FP4 numbers in pairs."""

from __future__ import annotations

import math
from typing import Literal

import ml_dtypes

from pypto_core import DataType, OperandError, Option, Value, describe

from . import primitives as prim
from . import scalars
from .boxes import boxed, converted, valid
from .rounding import RoundMode

Saturation = Literal["on", "off", 1, 0]

SATURATE_CASTS = Option(
    "saturate_casts", False, "let casts to integers saturate unless they say otherwise", shapes_compilation=True
)


def finite_range(dtype: DataType) -> tuple[float, float]:
    """The least and the greatest finite number of a dtype."""
    if not dtype.is_float:
        return dtype.limits
    info = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call, unused-ignore]
    return float(info.min), float(info.max)


def _clamped(tile: Value, dtype: DataType) -> Value:
    """The tile within the range of `dtype`, whose bounds its own dtype must hold if they are in its range."""
    (low, high), result = finite_range(dtype), tile
    if tile.dtype.is_float:
        return boxed(prim.map_("min", (prim.map_("max", (tile, low)), high)), valid(tile))
    if low > tile.dtype.limits[0]:
        result = prim.map_("max", (result, math.ceil(low)))
    if high < tile.dtype.limits[1]:
        result = prim.map_("min", (result, math.floor(high)))
    return boxed(result, valid(tile))


def saturated(tile: Value, dtype: DataType, mode: RoundMode) -> Value:
    """`converted`, where a number outside the range of `dtype` gives the nearest one inside."""
    if dtype is DataType.BOOL or (tile.dtype.is_float and dtype.is_integer and dtype.bits >= 32):
        return converted(tile, dtype, mode)  # which saturates at those widths
    if tile.dtype.is_float and dtype.is_float:
        wide = converted(tile, DataType.FP32)
    else:
        wide = converted(tile, DataType.INT32, mode) if tile.dtype.is_float or tile.dtype.bits < 32 else tile
    return converted(_clamped(wide, dtype), dtype, mode)


def _unpaired(pairs: Value) -> Value:
    """FP4 numbers, the low four bits of each byte first."""
    count = math.prod(pairs.shape)
    byte = prim.convert(prim.reshape(prim.bitcast(pairs, DataType.UINT8), (count, 1)), DataType.INT32, "none")
    codes = prim.map_("and", (prim.map_("shr", (byte, prim.map_("mul", (prim.iota((1, 2), 1), 4)))), 15))
    numbers = prim.bitcast(prim.convert(codes, DataType.UINT8, "none"), DataType.FP4)
    *rows, columns = valid(pairs)
    shape = (*pairs.shape[:-1], 2 * pairs.shape[-1])
    return boxed(prim.reshape(numbers, shape), (*rows, scalars.apply("mul", columns, 2)))


def _paired(numbers: Value) -> Value:
    if numbers.shape[-1] % 2:
        raise OperandError(f"the rows of {describe(numbers)} are no whole number of pairs", fix="pad them to be even")
    count = math.prod(numbers.shape) // 2
    codes = prim.convert(prim.reshape(prim.bitcast(numbers, DataType.UINT8), (count, 2)), DataType.INT32, "none")
    low, high = (prim.map_("and", (prim.window(codes, (0, n), (count, 1)), 15)) for n in (0, 1))
    byte = prim.convert(prim.map_("or", (low, prim.map_("shl", (high, 4)))), DataType.UINT8, "none")
    *rows, columns = valid(numbers)
    pairs = prim.reshape(prim.bitcast(byte, DataType.FP4E2M1X2), (*numbers.shape[:-1], numbers.shape[-1] // 2))
    return boxed(pairs, (*rows, scalars.apply("floordiv", scalars.apply("add", columns, 1), 2)))


def cast_tile(tile: Value, dtype: DataType, mode: RoundMode, *, saturate: bool) -> Value:
    """A new tile with the same numbers in another dtype."""
    if tile.dtype is dtype:
        return boxed(prim.move(tile), valid(tile))
    if tile.dtype is DataType.FP4E2M1X2:
        return cast_tile(_unpaired(tile), dtype, mode, saturate=saturate)
    if dtype is DataType.FP4E2M1X2:
        return _paired(cast_tile(tile, DataType.FP4, mode, saturate=saturate))
    return saturated(tile, dtype, mode) if saturate else converted(tile, dtype, mode)
