"""Exact remainders of floats, by long division.

PTO-ISA's own compute `a - n * b` with two roundings, which gives 0 for `fmod(1, 0.1)`. Here each step takes only the
first 12 bits of the quotient, whose products with the two halves of the divisor are exact.
"""

from __future__ import annotations

import attrs
import numpy as np

from pypto_core import DataType, Shape
from pypto_machine import code
from pypto_machine.scalars import Var, calc

from . import casts, copies, strided, vector
from .strided import Strided
from .writer import Writer

FUNCTIONS = ("mod", "rem")
_PIECE = 512
"""How many elements are worked on at once. It keeps the temporaries small, however large the tile."""
_HALF_DIGITS = 12
_MAX_STEPS = 14
"""A step gains at least 11 bits, and a finite quotient has 128. One that overflows gives NaN."""
_GREATEST = float(np.finfo(np.float32).max)
_SIGN_BIT = -(1 << 31)


def remainder(out: Writer, fn: str, args: list[vector.Input], shape: Shape, dtype: DataType) -> Strided:
    """With the sign of the dividend for "mod", and of the divisor for "rem"."""
    result = strided.new(out, shape, dtype)
    operands = [
        _one_row(copies.compact(out, arg.broadcast(shape))) if isinstance(arg, Strided) else arg for arg in args
    ]
    target = _one_row(result)
    count = target.shape[1]
    piece = 1, min(count, _PIECE)
    with out.loop("piece", count, _PIECE) as first:
        place = 0, calc("min", first, count - piece[1])  # the last piece overlaps the one before
        parts = [arg.window(place, piece) if isinstance(arg, Strided) else arg for arg in operands]
        a, b = (_in_fp32(out, part, piece, dtype) for part in parts)
        rest = _signed(out, fn, _long_division(out, _apply(out, "abs", a), _apply(out, "abs", b)), a, b)
        narrowed = casts.convert(out, rest, dtype)
        copies.copy(out, target.window(place, piece), narrowed, piece)
    return result


def _one_row(view: Strided) -> Strided:
    """All of a view's buffer, its padding too."""
    count = view.buffer.size // view.dtype.get_byte()
    return Strided(view.buffer, view.dtype, (1, count), (count, 1))


def _in_fp32(out: Writer, item: vector.Input, shape: Shape, dtype: DataType) -> Strided:
    if not isinstance(item, Strided):
        return copies.filled(out, calc(dtype.name, item), shape, DataType.FP32)
    return casts.convert(out, item, DataType.FP32)


def _apply(out: Writer, fn: str, a: Strided, *others: vector.Input) -> Strided:
    return vector.elementwise(out, fn, [a, *others], a.shape, a.dtype)


def _on_bits(out: Writer, fn: str, *args: vector.Input) -> Strided:
    a, *others = (attrs.evolve(arg, dtype=DataType.INT32) if isinstance(arg, Strided) else arg for arg in args)
    assert isinstance(a, Strided)
    return attrs.evolve(_apply(out, fn, a, *others), dtype=DataType.FP32)


def _high_half(out: Writer, x: Strided) -> Strided:
    return _on_bits(out, "and", x, -(1 << _HALF_DIGITS))


def _whole(out: Writer, x: Strided) -> Strided:
    """A high half without its fraction, which only a small one has."""
    small = _apply(out, "max", _apply(out, "min", x, 2.0**_HALF_DIGITS), -(2.0**_HALF_DIGITS))
    truncated = vector.convert(out, vector.convert(out, small, DataType.INT32, "trunc"), DataType.FP32, "none")
    return _apply(out, "sub", x, _apply(out, "sub", small, truncated))


def _long_division(out: Writer, dividend: Strided, divisor: Strided) -> Strided:
    """The remainder of two numbers that are not negative."""
    finite = _apply(out, "min", divisor, _GREATEST)
    high = _high_half(out, finite)
    halves = high, _apply(out, "sub", finite, high)
    rest, greatest_quotient = copies.duplicate(out, dividend), Var("quotient", is_float=True)
    out.fragment.append(code.Assign(greatest_quotient, 1.0))
    with out.loop("step", _MAX_STEPS), out.when(calc("ne", greatest_quotient, 0.0)):
        quotient = _whole(out, _high_half(out, _apply(out, "div", rest, divisor)))
        for half in halves:
            out.emit("TSUB", rest.tile, rest.tile, _apply(out, "mul", quotient, half).tile)
        size = vector.reduce(out, "max", _apply(out, "abs", quotient), 1, rest.shape[1], DataType.FP32)
        out.emit("get", greatest_quotient, copies.everything(size), 0)
    # A quotient that was rounded up has taken one divisor too many.
    return _added_where_negative(out, rest, divisor, test=rest)


def _added_where_negative(out: Writer, x: Strided, addend: Strided, *, test: Strided) -> Strided:
    return vector.select(out, "lt", (test, 0.0), (_apply(out, "add", x, addend), x), x.shape, x.dtype)


def _signed(out: Writer, fn: str, size: Strided, a: Strided, b: Strided) -> Strided:
    rest = _on_bits(out, "or", size, _on_bits(out, "and", a, _SIGN_BIT))
    if fn == "mod":
        return rest
    return _added_where_negative(out, rest, b, test=_on_bits(out, "xor", rest, _on_bits(out, "and", b, _SIGN_BIT)))
