"""Where marks go. An element stays marked unless the op gives what it would have given for the right operand.

Each rule takes the op, a function from an operand to its marks (or a plain 0), the op's result, and its arguments.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pypto.ops import primitives as prim
from pypto.ops.scalar_functions import COMPARISONS
from pypto_core import Array, Op, OpDef

from . import marks
from .faults import BIT_FUNCTIONS, counted, operands_of

MarksOf = Callable[[Any], Any]


def _is_extreme(x: Array) -> Any:
    """Infinite or saturated: too great in magnitude, but on the right side of every other number."""
    if x.dtype.kind in "iu":
        return (x == np.iinfo(x.dtype).min) | (x == np.iinfo(x.dtype).max) if x.itemsize >= 4 else np.False_
    return np.isinf(x)


def _is_harmless(op: Op, position: int, operands: list[Array], own_marks: Any, result: Array) -> Any:
    """Where the operand at this position makes no difference to the result of a `map`."""
    fn, x, other = op["fn"], operands[position], operands[-1 - position]
    if fn in BIT_FUNCTIONS:  # a hash or a packing: the low bits are right, and are what was wanted
        return True
    if fn in COMPARISONS:  # `x != x` is how a program asks for NaN
        return _is_extreme(x) | (x != x)
    if fn in ("max", "min"):
        return _is_extreme(x) & (result != x)
    if fn == "exp":
        return np.isinf(x) & (result == 0)
    if fn == "div" and position == 1:  # as in a sigmoid, 1 / (1 + exp(-x))
        return np.isinf(x) & marks.is_limit(own_marks) & (result == 0)
    if fn == "mul" and x is not other:
        return (other == 0) & (x != 0) & (result == 0)
    return False


def _mapped(op: Op, of: MarksOf, result: Array, fn: str, args: tuple[Any, ...]) -> Any:
    operands = operands_of(op, (fn, args))
    found: Any = 0
    for position, own in enumerate(map(of, args)):
        if np.any(own):
            found = np.maximum(found, np.where(_is_harmless(op, position, operands, own, result), 0, own))
    return found


def _whole(of: MarksOf, tile: Array) -> Array:
    return np.broadcast_to(np.asarray(of(tile), marks.DTYPE), tile.shape)


def _selected(op: Op, of: MarksOf, result: Array, mask: Array, a: Array, b: Any) -> Any:
    return np.maximum(of(mask), np.where(mask, of(a), of(b)))


def _reduced(op: Op, of: MarksOf, result: Array, fn: str, x: Array, axis: int, count: int) -> Any:
    own = _whole(of, x)
    if fn.endswith(("max", "min")):
        loses = x < 0 if fn.endswith("max") else x > 0
        is_harmless = _is_extreme(x) & loses & (x != result)
        own = np.where(is_harmless, 0, own)
    return counted(own, axis, count).max(axis=axis, keepdims=True, initial=0)


def _sorted(op: Op, of: MarksOf, result: Array, x: Array) -> Any:
    """A wrong key spoils the place that it takes. The others keep their order."""
    return np.take_along_axis(np.where(_is_extreme(x) & (x < 0), 0, of(x)), result, axis=-1)


def _contracted(op: Op, of: MarksOf, result: Array, a: Array, b: Array, acc: Any, extent: tuple[int, ...]) -> Any:
    m, n, k = extent
    found = np.zeros(result.shape, marks.DTYPE) + of(acc)
    rows = _whole(of, a)[:m, :k].max(axis=1, keepdims=True, initial=0)
    columns = _whole(of, b)[:k, :n].max(axis=0, keepdims=True, initial=0)
    found[:m, :n] = np.maximum(found[:m, :n], np.maximum(rows, columns))
    return found


def _moved(op: Op, of: MarksOf, result: Array, x: Array, *rest: Any) -> Any:
    return op.definition.meaning(op, _whole(of, x), *rest)  # type: ignore[attr-defined]


def _recast(op: Op, of: MarksOf, result: Array, x: Array, dtype: Any) -> Any:
    return np.repeat(_whole(of, x), x.itemsize, axis=-1).reshape(*result.shape, -1).max(axis=-1)


def _unchanged(op: Op, of: MarksOf, result: Array, x: Any, *rest: Any) -> Any:
    return of(x)


def everywhere(op: Op, of: MarksOf, result: Array, *args: Any) -> Any:
    """For a plugin's primitive: any mark spoils each element of the result that is not a finite float."""
    flat = [item for arg in args for item in (arg if type(arg) is tuple else (arg,))]
    first = functools.reduce(np.maximum, (np.max(of(item)) for item in flat), 0)
    return np.where(np.isfinite(result), 0, first) if op.result.dtype.is_float else first


COMPUTING: dict[OpDef[..., Any], Callable[..., Any]] = {
    prim.map_: _mapped,
    prim.select: _selected,
    prim.convert: _unchanged,
    prim.reduce: _reduced,
    prim.contract: _contracted,
    prim.argsort: _sorted,
}

MOVING: dict[OpDef[..., Any], Callable[..., Any]] = {
    prim.fill: _unchanged,
    prim.bitcast: _recast,
    **dict.fromkeys((prim.move, prim.broadcast, prim.reshape, prim.permute, prim.window), _moved),
}
