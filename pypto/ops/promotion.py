"""Where a scalar meets an integer tile: which numbers it may be, and comparing with those that the tile cannot hold."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pypto_core import DataType, Operand, OperandError, Value, promote

from . import primitives as prim
from . import scalars
from .scalar_functions import COMPARISONS, SCALAR_FUNCTIONS

_WRAPPING = frozenset({"add", "sub", "mul", "and", "or", "xor", "shl"})
"""The functions whose result depends only on the low bits of their operands, a shift's count aside."""
_WIDER = "convert the tile to a wider type with pl.cast"


def common_dtype(args: Sequence[Operand], fn: str = "") -> DataType:
    """The dtype in which tiles and scalars are combined. Scalars take the tiles' dtype, unless it loses a fraction."""
    dtypes = [arg.dtype for arg in args if isinstance(arg, Value) and not arg.is_scalar]
    dtype = functools.reduce(promote, dtypes)
    if dtype.is_float:
        rounds_integers = any(other.is_integer and other.bits >= dtype.bits for other in dtypes)
        return DataType.FP32 if rounds_integers and fn in (*COMPARISONS, "matmul") else dtype
    if DataType.UINT64 in dtypes and dtype is not DataType.UINT64:
        raise OperandError(f"no integer type holds both UINT64 and {dtype}", fix="convert one of them with pl.cast")
    return DataType.FP32 if any(_needs_floats(fn, arg, dtype) for arg in args) else dtype


def _needs_floats(fn: str, arg: Operand, dtype: DataType) -> bool:
    if isinstance(arg, Value):
        return arg.dtype.is_float
    if type(arg) is not float:
        return False
    low, high = _range_of(dtype, as_bits=fn in _WRAPPING or not fn)
    return fn == "div" or arg % 1 != 0 or not low <= arg <= high


def _range_of(dtype: DataType, as_bits: bool) -> tuple[int, int]:
    """As bits, either reading will do, so that 0xFFFFFFFF is a mask for INT32. A 64-bit scalar is never more."""
    return (-(1 << dtype.bits - 1), (1 << dtype.bits) - 1) if as_bits or dtype.bits == 64 else dtype.limits


def _range_of_scalar(scalar: Value) -> tuple[int, int]:
    op = scalar.producer
    if scalar.dtype.bits == 64 and op and op.definition is prim.scalar_cast and isinstance(op["x"], Value):
        scalar = scalar if op["x"].dtype.is_float else op["x"]
    return (DataType.INT64 if scalar.dtype.bits == 64 else scalar.dtype).limits


def _whole(dtype: DataType, arg: Operand) -> Operand:
    """For an integer tile, -3.0 means -3: as a float it would saturate in an unsigned type, and not wrap."""
    return int(arg) if type(arg) is float and dtype.is_integer and arg.is_integer() and abs(arg) < 2.0**63 else arg


def element_for(dtype: DataType, arg: Operand, as_bits: bool = True) -> Operand:
    """A scalar that is about to become an element. An integer that does not fit is refused, now or at run time.

    Index arithmetic fills 32-bit tiles all the time, so as bits a run-time value just wraps into those.
    """
    if not dtype.is_integer:
        return arg
    low, high = _range_of(dtype, as_bits)
    if not isinstance(arg, Value):
        number = _whole(dtype, arg)
        if type(number) is int and not low <= number <= high:
            raise OperandError(f"{arg} does not fit {dtype}", fix=_WIDER)
        return number
    if arg.is_scalar and arg.dtype.is_integer and not (as_bits and dtype.bits >= 32):
        least, greatest = _range_of_scalar(arg)
        if least < low or greatest > high:
            fits = scalars.apply("and", scalars.apply("ge", arg, low), scalars.apply("le", arg, high))
            scalars.ensure(fits, f"this scalar does not fit {dtype}", f"{_WIDER}, or wrap the scalar with it")
    return arg


def operands_for(fn: str, dtype: DataType, args: Sequence[Operand]) -> tuple[str, tuple[Operand, ...]]:
    """The function and the operands with which `map` gives the true result. The tiles already have `dtype`."""
    if fn in COMPARISONS and dtype.is_integer and dtype.bits < 64:
        left, right = args
        if not _is_tile(right):
            return _comparison(fn, left, right) if isinstance(left, Value) else (fn, (left, right))
        if not _is_tile(left) and isinstance(right, Value):
            return _comparison(SCALAR_FUNCTIONS[fn].mirrored or fn, right, left)
    return fn, tuple(element_for(dtype, arg, fn in _WRAPPING or (fn, n) == ("shr", 1)) for n, arg in enumerate(args))


def _is_tile(arg: Operand) -> bool:
    return isinstance(arg, Value) and arg.is_tile


def _comparison(fn: str, tile: Value, scalar: Operand) -> tuple[str, tuple[Operand, ...]]:
    """A scalar outside the tile's dtype is less than all of its elements, or greater."""
    low, high = tile.dtype.limits
    if not isinstance(scalar, Value):
        if low <= scalar <= high:
            return fn, (tile, int(scalar))
        return "ge" if scalars.apply(fn, 0, -1 if scalar < low else 1) else "lt", (tile, low)
    least, greatest = _range_of_scalar(scalar)
    if low <= least and greatest <= high:
        return fn, (tile, scalar)
    nearest = scalars.apply("min", scalars.apply("max", scalar, low - 1), high + 1)
    if tile.dtype.bits < 32:
        return fn, (prim.convert(tile, DataType.INT32, "none"), nearest)
    # The chip has no wider type. So such a scalar becomes the nearest limit, and the elements keep clear of that.
    floor = scalars.apply("add", low, scalars.apply("lt", nearest, low))
    ceiling = scalars.apply("sub", high, scalars.apply("gt", nearest, high))
    inside = prim.map_("min", (prim.map_("max", (tile, floor)), ceiling))
    return fn, (inside, scalars.apply("min", scalars.apply("max", scalar, low), high))
