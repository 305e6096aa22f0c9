"""The 8-bit floats by way of their bits, for the conversions and the rounding modes that TCVT lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pypto_core import DataType

from . import vector
from .strided import Strided
from .vector import Input
from .writer import Writer, no_instruction

_FRACTION_BITS, _BIAS = 23, 127
_INFINITY, _NAN, _MAGNITUDE, _SIGN = 0x7F800000, 0x7FC00000, 0x7FFFFFFF, -(1 << 31)
_BYTE_NAN = 0x7F


class _Format(NamedTuple):
    """An 8-bit float with a sign, as the OCP's specification has it."""

    fraction_bits: int
    bias: int
    largest: float
    overflow: int
    """The bits after those of the largest number: an infinity, or NaN where there is none."""

    @property
    def shift(self) -> int:
        """How many bits of FP32's fraction it lacks."""
        return _FRACTION_BITS - self.fraction_bits

    @property
    def least_normal(self) -> int:
        """As the bits of an FP32."""
        return (_BIAS + 1 - self.bias) << _FRACTION_BITS

    @property
    def least(self) -> float:
        return math.ldexp(1, 1 - self.bias - self.fraction_bits)


_FORMATS = {DataType.FP8E4M3FN: _Format(3, 7, 448.0, 0x7F), DataType.FP8E5M2: _Format(2, 15, 57344.0, 0x7C)}


def is_float8(dtype: DataType) -> bool:
    return dtype.is_float and dtype.bits == 8


def _format(dtype: DataType) -> _Format:
    if dtype not in _FORMATS:
        raise no_instruction(f"this conversion of {dtype}", "use FP8E4M3FN or FP8E5M2")
    return _FORMATS[dtype]


@attrs.frozen
class _Words:
    """Arithmetic on 32-bit tiles of one shape, each of which may be read as integers or as floats."""

    out: Writer
    shape: tuple[int, ...]

    @staticmethod
    def _read_as(dtype: DataType, args: Sequence[Input]) -> list[Input]:
        return [attrs.evolve(arg, dtype=dtype) if isinstance(arg, Strided) else arg for arg in args]

    def on_bits(self, fn: str, *args: Input) -> Strided:
        return vector.elementwise(self.out, fn, self._read_as(DataType.INT32, args), self.shape, DataType.INT32)

    def on_floats(self, fn: str, *args: Input) -> Strided:
        return vector.elementwise(self.out, fn, self._read_as(DataType.FP32, args), self.shape, DataType.FP32)

    def if_below(self, bits: Strided, limit: int, first: Input, second: Input) -> Strided:
        choices = self._read_as(DataType.INT32, (first, second))
        return vector.select(self.out, "lt", (bits, limit), choices, self.shape, DataType.INT32)


def decoded(out: Writer, x: Strided) -> Strided:
    """The same numbers in FP32."""
    words = _Words(out, x.shape)
    byte = vector.convert(out, attrs.evolve(x, dtype=DataType.UINT8), DataType.INT32, "none")
    if x.dtype is DataType.FP8E8M0:  # only an exponent, whose least is a subnormal FP32
        power = words.on_bits("max", words.on_bits("shl", byte, _FRACTION_BITS), 1 << _FRACTION_BITS - 1)
        return attrs.evolve(words.if_below(byte, 0xFF, power, _NAN), dtype=DataType.FP32)
    form, magnitude = _format(x.dtype), words.on_bits("and", byte, 0x7F)
    moved = words.on_bits("shl", magnitude, form.shift)
    bits = words.on_bits("add", moved, (_BIAS - form.bias) << _FRACTION_BITS)
    bits = words.if_below(magnitude, form.overflow, bits, words.on_bits("or", moved, _INFINITY))
    subnormal = words.on_floats("mul", vector.convert(out, magnitude, DataType.FP32, "none"), form.least)
    bits = words.if_below(magnitude, 1 << form.fraction_bits, subnormal, bits)
    sign = words.on_bits("and", words.on_bits("shl", byte, 24), _SIGN)
    return attrs.evolve(words.on_bits("or", bits, sign), dtype=DataType.FP32)


def rounded(out: Writer, x: Strided, dtype: DataType, mode: str) -> Strided:
    """FP32 with no more bits than `dtype` has. It is past that dtype's range only where the mode overflows."""
    words, form = _Words(out, x.shape), _format(dtype)
    magnitude = words.on_bits("and", x, _MAGNITUDE)
    exponent = words.on_bits("max", words.on_bits("and", x, _INFINITY), form.least_normal)
    step = words.on_bits("sub", exponent, form.fraction_bits << _FRACTION_BITS)
    steps = words.on_floats("mul", x, words.on_bits("sub", 2 * _BIAS << _FRACTION_BITS, step))
    whole = vector.convert(out, attrs.evolve(steps, dtype=DataType.FP32), DataType.INT32, mode)
    result = words.on_floats("mul", vector.convert(out, whole, DataType.FP32, "none"), step)
    if mode in ("trunc", "odd", "floor"):
        result = words.on_floats("min", result, form.largest)
    if mode in ("trunc", "odd", "ceil"):
        result = words.on_floats("max", result, -form.largest)
    signed = words.on_bits("or", result, words.on_bits("and", x, _SIGN))
    return attrs.evolve(words.if_below(magnitude, _INFINITY, signed, x), dtype=DataType.FP32)


def encoded(out: Writer, x: Strided, dtype: DataType) -> Strided:
    """The bytes of what `rounded` gives."""
    words, form = _Words(out, x.shape), _format(dtype)
    magnitude = words.on_bits("and", x, _MAGNITUDE)
    normal = words.on_bits("sub", words.on_bits("shr", magnitude, form.shift), _BIAS - form.bias << form.fraction_bits)
    subnormal = vector.convert(out, words.on_floats("mul", magnitude, 1 / form.least), DataType.INT32, "trunc")
    byte = words.if_below(magnitude, form.least_normal, subnormal, words.on_bits("min", normal, form.overflow))
    byte = words.if_below(magnitude, _INFINITY + 1, byte, _BYTE_NAN)
    byte = words.on_bits("or", byte, words.on_bits("and", words.on_bits("shr", x, 24), 0x80))
    return attrs.evolve(vector.convert(out, byte, DataType.UINT8, "none"), dtype=dtype)
