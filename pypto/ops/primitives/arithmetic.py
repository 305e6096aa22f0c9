"""Scalar primitives. Integers are combined in 64 bits, wrapping, and floats in FP32."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto_core import DataType, Op, OperandError, RunError, ScalarType, Value, primitive, type_of

from .. import rounding
from ..kinds import Scalar
from ..scalar_functions import SCALAR_FUNCTIONS


def works_in_floats(fn: str, args: tuple[Scalar, ...]) -> bool:
    """Whether every operand of a `scalar` op is first made FP32."""
    return SCALAR_FUNCTIONS[fn].on_integers is None or any(type_of(arg).dtype.is_float for arg in args)


def wrap(number: int) -> int:
    """The signed 64-bit integer that has the same low bits."""
    return (number + (1 << 63) & (1 << 64) - 1) - (1 << 63)


@primitive(strict=True)
def scalar(fn: str, args: tuple[Scalar, ...]) -> Value:
    """One of `SCALAR_FUNCTIONS`. Arithmetic gives INDEX or FP32; comparisons, and bit logic on BOOLs, give BOOL."""
    function = SCALAR_FUNCTIONS.get(fn)
    floats = function is not None and works_in_floats(fn, args)
    if function is None or len(args) != function.arity or (floats and function.on_floats is None):
        raise OperandError(f"there is no scalar `{fn}` of {', '.join(str(type_of(arg).dtype) for arg in args)}")
    is_logical = function.is_bitwise and all(type_of(arg).dtype is DataType.BOOL for arg in args)
    if function.is_comparison or is_logical:
        return Value(ScalarType(DataType.BOOL))
    return Value(ScalarType(DataType.FP32 if floats else DataType.INDEX))


def evaluate(fn: str, args: tuple[Any, ...]) -> int | float:
    """A scalar op on Python numbers, where a Python float stands for any float type."""
    function = SCALAR_FUNCTIONS[fn]
    if function.on_integers is None or float in map(type, args):
        assert function.on_floats is not None
        with np.errstate(all="ignore"):
            outcome = function.on_floats.evaluate(*map(np.float32, args))
        return bool(outcome) if function.is_comparison else float(outcome)
    outcome = function.on_integers.evaluate(*args)
    return outcome if type(outcome) is bool and (function.is_comparison or function.is_bitwise) else wrap(outcome)


@scalar.means
def _scalar(op: Op, fn: str, args: tuple[Any, ...]) -> int | float:
    return evaluate(fn, args)


@primitive(strict=True)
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


@primitive(ordered=True, strict=True)
def require(condition: Scalar, message: str) -> None:
    """Stop the run with `message` unless the condition holds."""


@require.means
def _require(op: Op, condition: int | float, message: str) -> None:
    if not condition:
        raise RunError(message)
