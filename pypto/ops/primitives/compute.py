"""Primitives that compute on tiles. Floats narrower than FP32 are computed in FP32 and rounded to even once."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from pypto_core import Array, DataType, Op, OperandError, TileType, Value, describe, primitive

from .. import rounding
from ..kinds import Index, Indices, Scalar, Tile
from ..scalar_functions import COMPARISONS
from .arithmetic import cast_number


def _in_fp64(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda x: function(x.astype(np.float64))


def _integer_div(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


def _float_rem(a: Array, b: Array) -> Any:
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "mod": np.fmod,  # has the sign of the dividend
    "neg": np.negative,
    "abs": np.abs,
    **{name: getattr(operator, name) for name in COMPARISONS},
}
ON_FLOATS: dict[str, Callable[..., Any]] = {
    **_ON_NUMBERS,
    "div": np.divide,
    "rem": _float_rem,  # has the sign of the divisor
    # Spelt out, since NumPy's own choice between 0.0 and -0.0 depends on the CPU.
    "max": lambda a, b: np.where((a > b) | (a != a), a, b),
    "min": lambda a, b: np.where((a < b) | (a != a), a, b),
    "sqrt": np.sqrt,
    **{name: _in_fp64(getattr(np, name)) for name in ("exp", "log", "sin", "cos")},
}
_ON_BITS: dict[str, Callable[..., Any]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}
ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **_ON_NUMBERS,
    **_ON_BITS,
    "div": _integer_div,  # truncates. Padding holds zeros, so `div`, `mod` and `rem` by zero give 0.
    "rem": np.remainder,
    "max": np.maximum,
    "min": np.minimum,
    "shl": np.left_shift,  # a count that is negative or not below the width shifts everything out
    "shr": np.right_shift,
}
UNARY = frozenset({"neg", "abs", "sqrt", "exp", "log", "sin", "cos", "not"})


def _functions(dtype: DataType) -> dict[str, Callable[..., Any]]:
    return ON_FLOATS if dtype.is_float else ON_INTEGERS if dtype.is_integer else _ON_BITS


@functools.lru_cache(maxsize=4096, typed=True)
def _element(number: int | float, sign: str, dtype: DataType) -> Array:
    return np.array(cast_number(number, dtype)).astype(dtype.numpy)


def element(number: int | float, dtype: DataType) -> Array:
    """A scalar as a 0-d array of `dtype`, converted as `scalar_cast` does."""
    return _element(number, "" if number else str(number), dtype)  # 0.0 == -0.0, so the cache needs the sign


def _common_shape(tiles: list[Value]) -> tuple[int, ...]:
    shapes = [tile.shape for tile in tiles]
    shape = tuple(map(max, zip(*shapes, strict=False)))
    if any(len(s) != len(shape) or any(n not in (1, m) for n, m in zip(s, shape, strict=True)) for s in shapes):
        raise OperandError(
            f"the shapes of {' and '.join(map(describe, tiles))} do not broadcast",
            fix="give each axis the same extent in all of them, or 1",
        )
    return shape


def _refuse_pairs(*dtypes: DataType) -> None:
    if DataType.FP4E2M1X2 in dtypes:
        raise OperandError("an FP4E2M1X2 element is two numbers, not one", fix="convert the tile with pl.cast first")


def _one_dtype(args: tuple[Any, ...]) -> DataType:
    dtypes = {arg.dtype for arg in args if isinstance(arg, Value) and arg.is_tile}
    if len(dtypes) != 1:
        raise OperandError(f"{describe(args)} must hold tiles of one dtype", fix="convert one with pl.cast")
    _refuse_pairs(*dtypes)
    return dtypes.pop()


@primitive(strict=True)
def map_(fn: str, args: tuple[Tile | Scalar, ...]) -> Value:
    """An elementwise function of tiles of one rank and dtype, whose unit axes broadcast.

    A scalar is first converted to that dtype. A comparison gives BOOL.
    """
    dtype = _one_dtype(args)
    if fn not in _functions(dtype) or len(args) != (1 if fn in UNARY else 2):
        raise OperandError(f"`{fn}` is not defined on {dtype}", fix="convert the operands with pl.cast")
    shape = _common_shape([arg for arg in args if isinstance(arg, Value) and arg.is_tile])
    return Value(TileType(shape, DataType.BOOL if fn in COMPARISONS else dtype))


@map_.means
def _map(op: Op, fn: str, args: tuple[Any, ...]) -> Array:
    dtype = op.result.dtype if fn not in COMPARISONS else _one_dtype(op["args"])
    arrays = [arg if isinstance(arg, np.ndarray) else element(arg, dtype) for arg in args]
    if dtype.is_float and dtype is not DataType.FP32:
        arrays = [array.astype(np.float32) for array in arrays]
    elif dtype.bits == 4:  # ml_dtypes before 0.7 crashes on a 4-bit division by zero
        arrays = [array.astype(np.int8) for array in arrays]
    outcome: Array = _functions(dtype)[fn](*arrays)
    if outcome.dtype == np.float64:
        outcome = outcome.astype(np.float32)
    return outcome.astype(op.result.dtype.numpy, copy=False)


@primitive(strict=True)
def select(mask: Tile, a: Tile, b: Tile | Scalar) -> Value:
    """`a` where the BOOL mask holds and `b` elsewhere, bits unchanged. Operands broadcast as in `map`."""
    if mask.dtype is not DataType.BOOL:
        raise OperandError(f"the mask {describe(mask)} must be BOOL")
    tiles = [arg for arg in (mask, a, b) if isinstance(arg, Value) and arg.is_tile]
    return Value(TileType(_common_shape(tiles), _one_dtype((a, b))))


@select.means
def _select(op: Op, mask: Array, a: Array, b: Any) -> Array:
    return np.where(mask, a, b if isinstance(b, np.ndarray) else element(b, op.result.dtype))


@primitive(strict=True)
def convert(x: Tile, dtype: DataType, mode: rounding.RoundMode) -> Value:
    """Each element in another dtype. `pypto.ops.rounding` has the rules."""
    _refuse_pairs(x.dtype, dtype)
    return Value(TileType(x.shape, dtype))


@convert.means
def _convert(op: Op, x: Array, dtype: DataType, mode: rounding.RoundMode) -> Array:
    return rounding.convert(x, op["x"].dtype, dtype, mode)


Reduction = Literal["sum", "prod", "max", "min", "argmax", "argmin"]


@primitive(strict=True)
def reduce(fn: Reduction, x: Tile, axis: int, count: Index) -> Value:
    """Combine the first `count` elements along an axis, which stays as a unit axis.

    NaN wins in `max` and `min`. `argmax` and `argmin` give the first such place, as INT32. A count of 0 gives 0.
    """
    _refuse_pairs(x.dtype)
    if not 0 <= axis < len(x.shape) or x.dtype is DataType.BOOL:
        raise OperandError(f"{describe(x)} cannot be reduced along axis {axis}")
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return Value(TileType(shape, DataType.INT32 if fn.startswith("arg") else x.dtype))


@reduce.means
def _reduce(op: Op, fn: str, x: Array, axis: int, count: int) -> Array:
    result = op.result
    if count <= 0:
        return np.zeros(result.shape, result.dtype.numpy)
    part = x[(slice(None),) * axis + (slice(count),)]
    if op["x"].dtype.is_float:
        part = part.astype(np.float32, copy=False)
    combined: Array = getattr(part, fn)(axis=axis, keepdims=True)
    return combined.astype(result.dtype.numpy, copy=False)


@primitive(strict=True)
def contract(a: Tile, b: Tile, acc: Tile | None, extent: Indices) -> Value:
    """`acc + a @ b` for 2-D tiles of one dtype, in FP32 or INT32, over the first `extent` = (m, n, k) of each axis.

    Outside m by n the result is `acc`, or 0 when there is none.
    """
    if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0] or len(extent) != 3:
        raise OperandError(
            f"{describe(a)} cannot be multiplied by {describe(b)}",
            fix="the left operand's columns must match the right one's rows; see a_trans= and b_trans=",
        )
    result = TileType((a.shape[0], b.shape[1]), DataType.FP32 if _one_dtype((a, b)).is_float else DataType.INT32)
    if acc is not None and acc.type != result:
        raise OperandError(f"the accumulator {describe(acc)} does not match the product", fix=f"make it a {result}")
    return Value(result)


_EXACT_INT8_TERMS = 1024  # 1024 * 128 * 128 = 2**24, the last whole number that FP32 can count to


def _integer_product(a: Array, b: Array) -> Array:
    if a.dtype != np.int8:
        return np.asarray(a.astype(np.int32) @ b.astype(np.int32))
    steps = (slice(k, k + _EXACT_INT8_TERMS) for k in range(0, a.shape[1] or 1, _EXACT_INT8_TERMS))
    parts = ((a[:, k].astype(np.float32) @ b[k].astype(np.float32)).astype(np.int32) for k in steps)
    return functools.reduce(np.add, parts)


@contract.means
def _contract(op: Op, a: Array, b: Array, acc: Array | None, extent: tuple[int, ...]) -> Array:
    m, n, k = extent
    a, b = a[:m, :k], b[:k, :n]
    if op.result.dtype.is_float:
        product: Array = a.astype(np.float32, copy=False) @ b.astype(np.float32, copy=False)
    else:
        product = _integer_product(a, b)
    if product.shape == op.result.shape:
        return product if acc is None else np.add(acc, product, out=product)
    total = np.zeros(op.result.shape, product.dtype) if acc is None else acc.copy()
    total[:m, :n] += product
    return total


@primitive(strict=True)
def argsort(x: Tile) -> Value:
    """The INT32 places that order each row from greatest to least. Ties keep their order; NaN comes last."""
    return Value(TileType(x.shape, DataType.INT32))


@argsort.means
def _argsort(op: Op, x: Array) -> Array:
    return np.argsort(-x.astype(np.float64), axis=-1, kind="stable").astype(np.int32)
