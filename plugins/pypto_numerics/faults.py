"""Which elements of its result an op gets wrong. Each test is quick where there are none, and then gives None."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from pypto.ops import primitives as prim
from pypto.ops.casts import finite_range
from pypto.ops.meanings import ON_INTEGERS, convert, element
from pypto_core import Array, DataType, Op, Span, Value

Test = Callable[[Sequence[Any], Any], "Array | None"]
"""From an op's arguments and its result to a mask of the result's shape."""

BIT_FUNCTIONS = ("and", "or", "xor", "not", "shl", "shr")
_CANNOT_FAIL_ON_FLOATS = ("max", "min", "neg", "abs")
_CAN_WRAP = ("add", "sub", "mul", "neg", "abs")


def operands_of(op: Op, args: Sequence[Any]) -> list[Array]:
    """The operands of a `map` as it computes with them: a scalar has the tiles' dtype."""
    dtype = next(value.dtype for value in op.operands if value.is_tile)
    return [arg if isinstance(arg, np.ndarray) else element(arg, dtype) for arg in args[1]]


def counted(x: Array, axis: int, count: int) -> Array:
    """The part of a tile that a `reduce` combines."""
    return x[(slice(None),) * axis + (slice(max(count, 0)),)]


def _if_any(mask: Array) -> Array | None:
    return mask if np.count_nonzero(mask) else None


def _non_finite(has_infinite_operand: Callable[..., Any]) -> Test:
    """An infinity that follows from an infinite operand is no fault of this op. A NaN always counts."""

    def test(args: Sequence[Any], result: Any) -> Array | None:
        if 0 not in np.isfinite(result).tobytes():  # the fewest NumPy calls, since most tiles are small
            return None
        return _if_any(np.isnan(result) | (np.isinf(result) & ~has_infinite_operand(*args)))

    return test


def operand_is(kind: Callable[[Any], Any], op: Op, *args: Any) -> Any:
    """For each element of the result, whether `kind`, such as `np.isinf`, holds for a number that it is made from."""
    if op.definition is prim.map_:
        return functools.reduce(np.logical_or, map(kind, operands_of(op, args)))
    if op.definition is prim.reduce:
        _, x, axis, count = args
        return kind(counted(x, axis, count)).any(axis=axis, keepdims=True)
    if op.definition is prim.contract:
        a, b, acc, (m, n, k) = args
        found = np.zeros(op.result.shape, bool) if acc is None else kind(acc)
        found[:m, :n] |= kind(a[:m, :k]).any(axis=1, keepdims=True) | kind(b[:k, :n]).any(axis=0, keepdims=True)
        return found
    tiles = [arg for arg in args if isinstance(arg, np.ndarray)]
    if op.definition is prim.convert:
        return kind(tiles[0])
    return np.bool_(any(kind(tile).any() for tile in tiles))


def outside(exact: Array, dtype: DataType) -> Array | None:
    """Where a number is not in the range of an integer type, as a NaN never is."""
    low, high = dtype.limits
    if exact.size and low <= exact.min() and exact.max() <= high:
        return None
    return _if_any(~((exact >= low) & (exact <= high)))


def exact_integers(op: Op, args: Sequence[Any]) -> Array:
    """What an op that gives integers would give without their limits. Past 2**53 it is rounded."""
    exact: Array
    if op.definition is prim.map_:
        exact = ON_INTEGERS[args[0]](*[operand.astype(np.float64) for operand in operands_of(op, args)])
    elif op.definition is prim.reduce:
        fn, x, axis, count = args
        exact = getattr(counted(x, axis, count).astype(np.float64), fn)(axis=axis, keepdims=True)
    elif op.definition is prim.contract:
        a, b, acc, (m, n, k) = args
        exact = np.zeros(op.result.shape) if acc is None else acc.astype(np.float64)
        exact[:m, :n] += a[:m, :k].astype(np.float64) @ b[:k, :n].astype(np.float64)
    else:
        x, _, mode = args
        exact = x.astype(np.float64)
        if op["x"].dtype.is_float:
            exact = np.where(np.abs(exact) < 2.0**62, convert(x, op["x"].dtype, DataType.INT64, mode), exact)
    return exact


def _wraps(op: Op) -> Test:
    return lambda args, result: outside(exact_integers(op, args), op.result.dtype)


def _map_wraps(op: Op) -> Test:
    """As `_wraps`, in fewer NumPy calls, for 8 to 32 bits: index arithmetic on small tiles is common."""
    function, dtype = ON_INTEGERS[op["fn"]], op.result.dtype

    def test(args: Sequence[Any], result: Any) -> Array | None:
        operands = [arg if type(arg) is np.ndarray else element(arg, dtype) for arg in args[1]]
        return _if_any(function(*operands, dtype=np.float64) != result)

    return test


def _product_wraps(op: Op) -> Test:
    largest_term = max(map(abs, op["a"].dtype.limits)) ** 2
    room, exactly = op.result.dtype.limits[1] - largest_term * op["a"].shape[1], _wraps(op)

    def test(args: Sequence[Any], result: Any) -> Array | None:
        acc = args[2]
        is_safe = room > 0 and (acc is None or (-room < acc.min() and acc.max() < room))
        return None if is_safe else exactly(args, result)

    return test


def _cast_wraps(op: Op) -> Test:
    (low, high), exactly = op.result.dtype.limits, _wraps(op)

    def test(args: Sequence[Any], result: Any) -> Array | None:
        x = args[0].astype(np.float32) if args[0].itemsize < 4 else args[0]
        return None if low <= x.min().item() and x.max().item() <= high else exactly(args, result)

    return test


def _is_bits(value: Value) -> bool:
    producer = value.producer
    return producer is not None and producer.definition is prim.map_ and producer["fn"] in BIT_FUNCTIONS


def _cast_test(op: Op, default_casts: Container[Span | None]) -> Test | None:
    source, target = op["x"].dtype, op.result.dtype
    if DataType.BOOL in (source, target):
        return None
    (low, high), (least, greatest) = finite_range(source), finite_range(target)
    if least <= low and high <= greatest:
        return None
    if target.is_float:
        return _non_finite(functools.partial(operand_is, np.isinf, op))
    # A stated saturation_mode= says what is to happen. So does a cast that only keeps or renames bits.
    keeps_bits = source.is_integer and (source.bits == target.bits or _is_bits(op["x"]))
    return _cast_wraps(op) if op.span in default_casts and not keeps_bits else None


def can_wrap(dtype: DataType) -> bool:
    """Whether wrapping is a fault. In the wide unsigned types it is what arithmetic means."""
    return dtype.is_integer and dtype not in (DataType.UINT32, DataType.UINT64)


def test_for(op: Op, default_casts: Container[Span | None]) -> Test | None:
    """For an op that computes one tile. None if it cannot go wrong."""
    if op.definition is prim.convert:
        return _cast_test(op, default_casts)
    dtype, fn = op.result.dtype, op.args.get("fn")
    if op.definition in (prim.select, prim.argsort):
        return None
    if dtype.is_float:
        return None if fn in _CANNOT_FAIL_ON_FLOATS else _non_finite(functools.partial(operand_is, np.isinf, op))
    if op.definition is prim.contract:
        return _product_wraps(op)
    is_arithmetic = op.definition in (prim.map_, prim.reduce) and fn in (*_CAN_WRAP, "sum", "prod")
    if not (is_arithmetic and can_wrap(dtype)):
        return None
    return _map_wraps(op) if op.definition is prim.map_ and 8 <= dtype.bits <= 32 else _wraps(op)
