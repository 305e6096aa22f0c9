"""Scalar primitives. Integers are combined in 64 bits, wrapping, and floats in FP32."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pypto_core import DataType, Op, OperandError, RunError, ScalarType, Value, primitive, type_of

from .. import rounding
from ..kinds import Scalar

COMPARISONS: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]
}


def division_by_zero() -> RunError:
    return RunError("integer division by zero", fix="guard the division with an `if`", code="division")


def _quotient(a: int, b: int) -> int:
    if b == 0:
        raise division_by_zero()
    return a // b if (a < 0) == (b < 0) else -(-a // b)


ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": _quotient,  # truncates toward zero, as the chip does
    "mod": lambda a, b: a - _quotient(a, b) * b,
    "min": min,
    "max": max,
    "neg": operator.neg,
    "abs": abs,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << b if 0 <= b < 64 else 0,
    "shr": lambda a, b: a >> (b if 0 <= b < 64 else 63),
}
ON_FLOATS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": lambda a, b: np.trunc(a / b),
    "mod": np.fmod,
    "min": lambda a, b: a if a < b or math.isnan(a) else b,
    "max": lambda a, b: a if a > b or math.isnan(a) else b,
    "neg": operator.neg,
    "abs": abs,
}


def works_in_floats(fn: str, args: tuple[Scalar, ...]) -> bool:
    """Whether every operand is first made FP32."""
    return fn == "div" or any(type_of(arg).dtype.is_float for arg in args)


def wrap(number: int) -> int:
    return (number + (1 << 63) & (1 << 64) - 1) - (1 << 63)


@primitive()
def scalar(fn: str, args: tuple[Scalar, ...]) -> Value:
    """Arithmetic gives INDEX or FP32. Comparisons, and `and`/`or`/`xor` of two BOOLs, give BOOL."""
    floats = works_in_floats(fn, args)
    known = fn in COMPARISONS or fn in (ON_FLOATS if floats else ON_INTEGERS)
    if not known or len(args) != (1 if fn in ("neg", "abs") else 2):
        raise OperandError(f"there is no scalar `{fn}` of {', '.join(str(type_of(arg).dtype) for arg in args)}")
    logical = fn in ("and", "or", "xor") and all(type_of(arg).dtype is DataType.BOOL for arg in args)
    if fn in COMPARISONS or logical:
        return Value(ScalarType(DataType.BOOL))
    return Value(ScalarType(DataType.FP32 if floats else DataType.INDEX))


def evaluate(fn: str, args: tuple[Any, ...]) -> int | float:
    """A scalar op on Python numbers, where a Python float stands for any float type."""
    if fn == "div" or float in map(type, args):
        with np.errstate(all="ignore"):
            outcome = (COMPARISONS.get(fn) or ON_FLOATS[fn])(*map(np.float32, args))
        return bool(outcome) if fn in COMPARISONS else float(outcome)
    outcome = (COMPARISONS.get(fn) or ON_INTEGERS[fn])(*args)
    return outcome if type(outcome) is bool and fn not in ("min", "max") else wrap(outcome)


@scalar.means
def _scalar(op: Op, fn: str, args: tuple[Any, ...]) -> int | float:
    return evaluate(fn, args)


@primitive()
def scalar_cast(x: Scalar, dtype: DataType) -> Value:
    """`convert` in mode "none": a float truncates into an integer, and rounds to even into a float."""
    return Value(ScalarType(dtype))


def cast_number(x: int | float, dtype: DataType) -> int | float:
    """A Python number as the nearest thing that `dtype` holds. UINT64 keeps its bits in a signed number."""
    if type(x) is not float and not dtype.is_float:
        if dtype is DataType.BOOL:
            return x != 0
        low, high = (DataType.INT64 if dtype.bits == 64 else dtype).limits
        return (int(x) - low) % (high - low + 1) + low
    source = DataType.FP32 if type(x) is float else DataType.INDEX
    with np.errstate(all="ignore"):
        return number_of(rounding.convert(np.array([x], source.numpy), source, dtype, "none")[0], dtype)


def number_of(element: Any, dtype: DataType) -> int | float:
    """An array element as the Python number that stands for a scalar."""
    if dtype.is_float:
        return float(element)
    return bool(element) if dtype is DataType.BOOL else wrap(int(element))


@scalar_cast.means
def _scalar_cast(op: Op, x: int | float, dtype: DataType) -> int | float:
    return cast_number(x, dtype)


@primitive(ordered=True)
def require(condition: Scalar, message: str) -> None:
    """Stop the run with `message` unless the condition holds."""


@require.means
def _require(op: Op, condition: int | float, message: str) -> None:
    if not condition:
        raise RunError(message)
