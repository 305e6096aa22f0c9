"""Sine and cosine, for which the vector unit has no instruction, from its FP32 additions and multiplications."""

from __future__ import annotations

import math

from pypto_core import DataType

from . import casts, vector
from .strided import Strided
from .writer import Writer

FUNCTIONS = ("sin", "cos")
_LIMIT_BITS = 22
"""From 2 to this power on, FP32 is too coarse to count half turns in, and the result is NaN."""
_SPLIT = 2048.0
# Pi as a sum. The first two parts have 12 bits, so their products with either half of a count are exact.
_PI_HIGH = math.floor(math.pi * 2**10) / 2**10
_PI_MIDDLE = math.floor((math.pi - _PI_HIGH) * 2**22) / 2**22
_PI_LOW = math.pi - _PI_HIGH - _PI_MIDDLE
_TAYLOR = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7, 0, -1)]


def wave(out: Writer, fn: str, angle: Strided) -> Strided:
    """With k the nearest half turn, sin(x) is sin(x - k pi) or its negative. A cosine starts a quarter turn earlier."""

    def apply(name: str, a: Strided, b: vector.Input) -> Strided:
        return vector.elementwise(out, name, [a, b], angle.shape, DataType.FP32)

    def nearest(x: Strided, unit: float) -> Strided:
        shift = 1.5 * 2**23 * unit  # at this size, FP32 holds only multiples of the unit
        return apply("sub", apply("add", x, shift), shift)

    x = casts.convert(out, angle, DataType.FP32)
    turns = apply("mul", x, 1 / math.pi)
    whole = nearest(apply("add", turns, 0.5) if fn == "cos" else turns, 1)
    count = apply("sub", whole, 0.5) if fn == "cos" else whole
    high = nearest(count, _SPLIT)
    low = apply("sub", count, high)
    rest = x
    for part, pi in ((high, _PI_HIGH), (low, _PI_HIGH), (high, _PI_MIDDLE), (low, _PI_MIDDLE), (count, _PI_LOW)):
        rest = apply("sub", rest, apply("mul", part, pi))
    is_odd = apply("sub", whole, nearest(whole, 2))
    sign = apply("add", apply("mul", apply("mul", is_odd, is_odd), -2.0), 1.0)
    nan_if_large = apply("mul", apply("mul", x, 2.0 ** (128 - _LIMIT_BITS)), 0.0)
    rest = apply("mul", rest, apply("add", sign, nan_if_large))
    square = apply("mul", rest, rest)
    series = apply("mul", square, _TAYLOR[0])
    for coefficient in _TAYLOR[1:]:
        series = apply("mul", apply("add", series, coefficient), square)
    result = apply("add", apply("mul", series, rest), rest)
    return casts.convert(out, result, angle.dtype)
