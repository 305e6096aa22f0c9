"""Conversions between any two dtypes. Where no run of TCVTs gives one, it goes by way of the bits."""

from __future__ import annotations

import attrs

from pypto_core import DataType
from pypto_machine.scalars import Expr, calc

from . import float8, scalar_loops, vector
from .copies import SIGNED
from .strided import Strided
from .writer import Writer, no_instruction

_TO_NEAREST = ("none", "rint", "round")


def convert(out: Writer, x: Strided, dtype: DataType, mode: str = "none") -> Strided:
    if x.dtype is dtype:
        return x
    if out.substitutes and x.dtype.is_integer and x.dtype.bits > 16 and dtype is DataType.BF16 and mode in _TO_NEAREST:
        x = convert(out, x, DataType.FP32, "odd")  # or the way through FP32 would round twice
    return out.first_legal(lambda: vector.convert(out, x, dtype, mode), lambda: _substitute(out, x, dtype, mode))


def as_signed(x: Strided) -> Strided:
    """The same bits as signed integers."""
    return attrs.evolve(x, dtype=SIGNED[x.dtype.get_byte()])


def _substitute(out: Writer, x: Strided, dtype: DataType, mode: str) -> Strided:
    if min(x.dtype.bits, dtype.bits) < 8:
        raise no_instruction(f"converting {x.dtype} to {dtype}", "use a type of 8 bits or more")
    if float8.is_float8(x.dtype):
        wide = out.first_legal(lambda: vector.convert(out, x, DataType.FP32, "none"), lambda: float8.decoded(out, x))
        return convert(out, wide, dtype, mode)
    if float8.is_float8(dtype):
        wide = convert(out, x, DataType.FP32, "odd" if x.dtype.is_integer else "none")
        wide = float8.rounded(out, wide, dtype, "rint" if mode == "none" else mode)
        return out.first_legal(
            lambda: vector.convert(out, wide, dtype, "rint"), lambda: float8.encoded(out, wide, dtype)
        )
    if x.dtype.is_float:
        return _from_float(out, x, dtype, mode)
    return _to_float(out, x, dtype, mode) if dtype.is_float else _between_integers(out, x, dtype)


def _from_float(out: Writer, x: Strided, dtype: DataType, mode: str) -> Strided:
    if dtype.bits < 32:
        return convert(out, convert(out, x, DataType.INT32, mode), dtype)
    return scalar_loops.mapped(
        out, lambda item: calc(dtype.name, scalar_loops.rounded(out, item, mode)), [x], x.shape, dtype
    )


def _between_integers(out: Writer, x: Strided, dtype: DataType) -> Strided:
    if dtype is not (signed := SIGNED[dtype.get_byte()]):
        return attrs.evolve(convert(out, x, signed), dtype=dtype)
    if x.dtype is DataType.INDEX or (x.dtype.kind == "uint" and x.dtype.bits > dtype.bits):
        return convert(out, as_signed(x), dtype)
    if x.dtype is DataType.UINT16:
        wide = convert(out, as_signed(x), DataType.INT32)
        return convert(out, vector.elementwise(out, "and", [wide, 0xFFFF], x.shape, wide.dtype), dtype)
    return scalar_loops.mapped(out, lambda item: item, [x], x.shape, dtype)


def _to_float(out: Writer, x: Strided, dtype: DataType, mode: str) -> Strided:
    if x.dtype is not DataType.UINT64:
        return convert(out, convert(out, x, DataType.INT32 if x.dtype.bits < 32 else DataType.INT64), dtype, mode)

    # What no INT64 holds is halved. Its last bit stays, since that may decide the rounding.
    def fitted(item: Expr) -> Expr:
        half = calc("or", scalar_loops.without_last_bit(item), calc("and", item, 1))
        return scalar_loops.chosen(out, calc("lt", item, 0), half, item)

    def factor(item: Expr) -> Expr:
        return scalar_loops.chosen(out, calc("lt", item, 0), 2.0, 1.0)

    signed = scalar_loops.mapped(out, fitted, [x], x.shape, DataType.INT64)
    wide = convert(out, signed, DataType.FP32, mode if dtype is DataType.FP32 else "odd")
    factors = scalar_loops.mapped(out, factor, [x], x.shape, DataType.FP32)
    return convert(out, vector.elementwise(out, "mul", [wide, factors], x.shape, DataType.FP32), dtype, mode)
