"""MX quantization, as the OCP Microscaling Formats specification has it: 32 numbers share a power-of-two scale.

On the chip, a tile of scales is packed. Here it is a plain matrix, which `move` and the MX matmuls take, and `reshape`
gives its bytes in the packed order of `MX_A_ZZ` or `MX_B_NN`. Any other use is refused.
"""

from __future__ import annotations

import math
from typing import Literal

from pypto_core import DataType, OperandError, Value, composite, describe

from .. import primitives as prim
from .. import scalars
from ..boxes import as_tile, boxed, converted, permuted, valid
from ..casts import cast_tile, finite_range
from ..kinds import Data, Tile
from .catalog import standard
from .shapes import fillpad

_GROUP = 32
_BLOCK_LINES, _BLOCK_GROUPS = 16, 2
_FRACTION_BITS = 23
_NAN_CODE = 255
_ELEMENTS = {
    DataType.FP8E4M3FN: DataType.FP8E4M3FN,
    DataType.FP8E5M2: DataType.FP8E5M2,
    DataType.FP4E2M1X2: DataType.FP4,
}


def _scale_codes(groups: Value, element: DataType) -> Value:
    """For each row of FP32, the biased exponent that brings its greatest magnitude into the top binade of `element`."""
    greatest = prim.reduce("max", prim.map_("abs", (groups,)), 1, _GROUP)
    exponents = prim.map_("and", (prim.map_("shr", (prim.bitcast(greatest, DataType.INT32), _FRACTION_BITS)), 255))
    codes = prim.map_("max", (prim.map_("sub", (exponents, int(math.log2(finite_range(element)[1])))), 0))
    return prim.select(prim.map_("ne", (exponents, _NAN_CODE)), codes, _NAN_CODE)


def _reciprocals(codes: Value) -> Value:
    bits = prim.map_("shl", (prim.map_("sub", (254, codes)), _FRACTION_BITS))
    return prim.select(prim.map_("ne", (codes, _NAN_CODE)), prim.bitcast(bits, DataType.FP32), math.nan)


@standard()
def quant_mx(src: Data, *, group_axis: Literal[0, 1], dtype: DataType = DataType.FP8E4M3FN) -> tuple[Value, Value]:
    """The data `[M, K]` and the FP8E8M0 scales `[M, K / 32]` of a left operand; with `group_axis=0`, both transposed.

    A group that holds NaN or an infinity gets the scale NaN.
    """
    if len(src.shape) != 2 or src.shape[1] % _GROUP or src.dtype not in (DataType.FP32, DataType.FP16, DataType.BF16):
        raise OperandError(
            f"{describe(src)} cannot be quantized",
            fix=f"pass FP32, FP16 or BF16 rows of a multiple of {_GROUP} columns",
        )
    if dtype not in _ELEMENTS:
        raise OperandError(f"MX data cannot be {dtype}", fix=f"use one of {describe(tuple(_ELEMENTS))}")
    tile = converted(as_tile(src), DataType.FP32)
    (rows, columns), (valid_rows, valid_columns) = tile.shape, valid(tile)
    groups = prim.reshape(fillpad(tile), (rows * columns // _GROUP, _GROUP))
    codes = _scale_codes(groups, _ELEMENTS[dtype])
    data = boxed(prim.reshape(prim.map_("mul", (groups, _reciprocals(codes))), tile.shape), valid(tile))
    code_bytes = prim.convert(prim.reshape(codes, (rows, columns // _GROUP)), DataType.UINT8, "none")
    valid_groups = scalars.apply("floordiv", scalars.apply("add", valid_columns, _GROUP - 1), _GROUP)
    scales = boxed(prim.bitcast(code_bytes, DataType.FP8E8M0), (valid_rows, valid_groups))
    if group_axis == 0:
        data, scales = permuted(data, (1, 0)), permuted(scales, (1, 0))
    return cast_tile(data, dtype, "rint", saturate=True), scales


@standard()
def tmov_x2zz(
    src: Tile, tmp: Tile, *, group_axis: Literal[0, 1] = 1, dst_rows: int | None = None, dst_cols: int | None = None
) -> Value:
    """Row-major exponent bytes as a tile of scales, `[dst_rows, dst_cols]` if those are given."""
    if src.dtype not in (DataType.UINT8, DataType.FP8E8M0) or len(src.shape) != 2:
        raise OperandError(f"{describe(src)} holds no exponents", fix="pass a UINT8 tile of two axes")
    if (dst_rows is None) != (dst_cols is None):
        raise OperandError("dst_rows= and dst_cols= go together", fix="give both, or neither")
    return prim.reshape(src, (dst_rows, dst_cols)) if dst_rows and dst_cols else prim.move(src)


@composite
def packed_scales(scales: Tile, group_axis: Literal[0, 1]) -> Value:
    """The same shape, with the scales in the chip's order: in blocks of 16 lines by 2 groups."""
    codes = prim.bitcast(scales, DataType.UINT8)
    by_lines = codes if group_axis == 1 else prim.permute(codes, (1, 0))
    lines, groups = by_lines.shape
    if lines % _BLOCK_LINES or groups % _BLOCK_GROUPS:
        raise OperandError(
            f"{describe(scales)} is no whole number of blocks of MX scales",
            fix=f"quantize a multiple of {_BLOCK_LINES} rows and {_BLOCK_GROUPS * _GROUP} columns",
        )
    blocks = prim.reshape(by_lines, (lines // _BLOCK_LINES, _BLOCK_LINES, groups // _BLOCK_GROUPS, _BLOCK_GROUPS))
    return prim.bitcast(prim.reshape(prim.permute(blocks, (0, 2, 1, 3)), scales.shape), scales.dtype)
