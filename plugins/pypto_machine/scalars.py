"""Scalar expressions. Each knows its range and a divisor, so that most guards and alignment tests fold away."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs

from pypto.ops import meanings
from pypto.ops.scalar_functions import COMPARISONS, SCALAR_FUNCTIONS
from pypto_core import DataType


class Facts(NamedTuple):
    """What is known of an integer. A divisor of 0 means that it is 0."""

    low: float = -math.inf
    high: float = math.inf
    divisor: int = 1


@attrs.define(eq=False)
class Var:
    """A 64-bit integer, or an FP32 that may stand for a narrower float."""

    name: str
    is_float: bool = False
    facts: Facts = Facts()  # noqa: RUF009


@attrs.frozen(cache_hash=True)
class Calc:
    """A function of `SCALAR_FUNCTIONS`, or the conversion to the dtype of that name."""

    fn: str
    args: tuple[Expr, ...]


Expr: TypeAlias = Var | Calc | int | float


def variables(expr: Expr) -> Iterator[Var]:
    if isinstance(expr, Var):
        yield expr
    elif isinstance(expr, Calc):
        for arg in expr.args:
            yield from variables(arg)


def is_conversion(fn: str) -> bool:
    return fn in DataType.__members__


def is_float(expr: Expr) -> bool:
    if isinstance(expr, Calc):
        if is_conversion(expr.fn):
            return DataType[expr.fn].is_float
        return expr.fn not in COMPARISONS and works_in_floats(expr.fn, expr.args)
    return expr.is_float if isinstance(expr, Var) else isinstance(expr, float)


def works_in_floats(fn: str, args: Iterable[Expr]) -> bool:
    """Whether a scalar function first makes these operands FP32."""
    return SCALAR_FUNCTIONS[fn].on_integers is None or any(map(is_float, args))


def evaluate(fn: str, args: tuple[Any, ...]) -> int | float:
    return meanings.cast_number(args[0], DataType[fn]) if is_conversion(fn) else meanings.evaluate(fn, args)


def facts(expr: Expr) -> Facts:
    if isinstance(expr, Var):
        return expr.facts
    if isinstance(expr, int):
        return Facts(expr, expr, abs(expr))
    if isinstance(expr, float) or is_float(expr):
        return Facts()
    if expr.fn in COMPARISONS:
        return Facts(0, 1)
    a, b = facts(expr.args[0]), facts(expr.args[-1])
    if is_conversion(expr.fn):
        low, high = DataType[expr.fn].limits
        keeps = not is_float(expr.args[0]) and (DataType[expr.fn].bits == 64 or low <= a.low <= a.high <= high)
        return a if keeps else Facts()
    return _combined(expr.fn, a, b)


def _combined(fn: str, a: Facts, b: Facts) -> Facts:
    common = math.gcd(a.divisor, b.divisor)
    by_constant = a.low >= 0 and b.low == b.high > 0
    if fn == "add":
        return Facts(a.low + b.low, a.high + b.high, common)
    if fn == "sub":
        return Facts(a.low - b.high, a.high - b.low, common)
    if fn == "mul":
        corners = [x * y if x and y else 0 for x in a[:2] for y in b[:2]]
        return Facts(min(corners), max(corners), a.divisor * b.divisor)
    if fn == "min":
        return Facts(min(a.low, b.low), min(a.high, b.high), common)
    if fn == "max":
        return Facts(max(a.low, b.low), max(a.high, b.high), common)
    if fn == "floordiv" and by_constant:
        high = a.high if a.high == math.inf else a.high // b.low
        return Facts(a.low // b.low, high, a.divisor // b.divisor if a.divisor % b.divisor == 0 else 1)
    if fn == "mod":
        return Facts(0, min(a.high, b.low - common), common) if by_constant else Facts(divisor=common)
    return Facts()


def calc(fn: str, *args: Expr) -> Any:
    """`Calc`, or something simpler with the same value."""
    function = SCALAR_FUNCTIONS.get(fn)  # None for a conversion
    is_constant = not any(isinstance(arg, Var | Calc) for arg in args)
    if is_constant and not (function and function.divides and args[1] == 0):
        value = evaluate(fn, args)
        return int(value) if isinstance(value, bool) else value
    if len(args) == 2 and not works_in_floats(fn, args):
        simpler = _simplified(fn, *args)
        if simpler is not None:
            return simpler
    return Calc(fn, args)


def _simplified(fn: str, a: Expr, b: Expr) -> Expr | None:
    x, y = facts(a), facts(b)
    same = a == b
    if b == SCALAR_FUNCTIONS[fn].right_identity:
        return a
    if (fn == "add" and a == 0) or (fn == "mul" and a == 1):
        return b
    if (fn == "mul" and 0 in (a, b)) or (fn == "sub" and same):
        return 0
    if fn in ("min", "max") and (same or x.high <= y.low or y.high <= x.low):
        return a if (x.high <= y.low) == (fn == "min") else b
    if fn == "lt" and (same or x.high < y.low or x.low >= y.high):
        return int(x.high < y.low)
    if fn == "eq" and (same or x.high < y.low or y.high < x.low):
        return int(same)
    return None


def add(*terms: Expr) -> Any:
    return functools.reduce(functools.partial(calc, "add"), terms, 0)


def mul(*factors: Expr) -> Any:
    return functools.reduce(functools.partial(calc, "mul"), factors, 1)


def dot(a: Iterable[Expr], b: Iterable[Expr]) -> Any:
    return add(*(mul(x, y) for x, y in zip(a, b, strict=True)))


def clamp(x: Expr, limit: Expr) -> Any:
    return calc("max", calc("min", x, limit), 0)


def every(conditions: Iterable[Expr]) -> Any:
    """Whether all of these comparisons hold."""
    open_ones = list(dict.fromkeys(condition for condition in conditions if condition != 1))
    if 0 in open_ones:
        return 0
    return functools.reduce(functools.partial(calc, "and"), open_ones) if open_ones else 1


def is_not(condition: Expr) -> Any:
    return calc("eq", condition, 0)


def positive(*counts: Expr) -> Any:
    return every(calc("lt", 0, count) for count in counts)


def is_multiple(expr: Expr, unit: int) -> bool:
    return facts(expr).divisor % unit == 0
