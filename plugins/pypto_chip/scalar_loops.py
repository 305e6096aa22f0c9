"""The last resort: the scalar unit computes a tile one element at a time, in 64-bit integers and FP32."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pypto.ops.scalar_functions import COMPARISONS
from pypto_core import DataType, Shape
from pypto_machine.code import Assign, While
from pypto_machine.scalars import Expr, Var, add, calc, dot, is_float, positive

from . import copies, strided
from .strided import Strided
from .vector import Input
from .writer import Fragment, Writer, finished

_SIGN = -(1 << 63)
_WHOLE_FROM = float(1 << 23)
"""From here on, every FP32 is a whole number."""
_COMBINED_BY = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def _store(out: Writer, tile: Strided, place: Sequence[Expr], value: Expr) -> None:
    out.emit("set", copies.everything(tile), add(tile.offset, dot(place, tile.strides)), value)


def mapped(out: Writer, function: Callable[..., Expr], args: Sequence[Input], shape: Shape, dtype: DataType) -> Strided:
    """`function` takes an element of each argument, and may emit statements."""
    result = strided.new(out, shape, dtype)
    with out.loops(shape) as at:
        items = [copies.element(out, arg.broadcast(shape), at) if isinstance(arg, Strided) else arg for arg in args]
        _store(out, result, at, function(*items))
    return result


def chosen(out: Writer, condition: Expr, first: Expr, second: Expr) -> Var:
    """Only the one that is chosen is evaluated."""
    result = Var("chosen", is_float(first) or is_float(second))
    out.choose(condition, [Assign(result, first)], [Assign(result, second)])
    return result


def _step(out: Writer, fn: str, *args: Expr) -> Expr:
    """Arithmetic that may wrap, which it does only where it is assigned."""
    return out.let("step", calc(fn, *args))


def compared(fn: str, a: Expr, b: Expr, dtype: DataType) -> Expr:
    """A scalar holds the bits of a UINT64 as a signed number."""
    operands = (calc("xor", x, _SIGN) for x in (a, b)) if dtype is DataType.UINT64 else (a, b)
    holds: Expr = calc(fn, *operands)
    return holds


def without_last_bit(x: Expr) -> Expr:
    """Half of a UINT64, which a signed number holds."""
    half: Expr = calc("and", calc("shr", x, 1), ~_SIGN)
    return half


def _quotient(out: Writer, a: Expr, b: Expr, dtype: DataType) -> Expr:
    """Truncated. `b` is not 0."""
    if dtype is not DataType.UINT64:
        return _step(out, "floordiv", a, b)
    # Twice the quotient of half the dividend is at most 1 too small.
    rough = chosen(out, calc("lt", b, 0), 0, calc("shl", calc("floordiv", without_last_bit(a), b), 1))
    rest = _step(out, "sub", a, _step(out, "mul", rough, b))
    return _step(out, "add", rough, compared("ge", rest, b, dtype))


def _divided(out: Writer, fn: str, a: Expr, b: Expr, dtype: DataType) -> Expr:
    """`div`, `mod` or `rem` of integers. By 0 each gives 0."""
    is_zero = calc("eq", b, 0)
    divisor = chosen(out, is_zero, 1, b)
    quotient = _quotient(out, a, divisor, dtype)
    if fn == "div":
        return chosen(out, is_zero, 0, quotient)
    rest = _step(out, "sub", a, _step(out, "mul", quotient, divisor))
    if fn == "mod" or dtype.kind == "uint":
        return rest
    has_other_sign = calc("and", calc("ne", rest, 0), calc("lt", calc("xor", rest, divisor), 0))
    return chosen(out, has_other_sign, calc("add", rest, divisor), rest)


def computed(out: Writer, fn: str, args: Sequence[Expr], dtype: DataType) -> Expr:
    """A function of `primitives.map_` on integers, or one of its four arithmetic ones on floats."""
    a, b = args[0], args[-1]
    if fn in COMPARISONS:
        return compared(fn, a, b, dtype)
    if fn in ("div", "mod", "rem"):
        return _divided(out, fn, a, b, dtype)
    if fn == "not":
        return _step(out, "xor", a, -1)
    if dtype is DataType.UINT64:
        if fn in ("min", "max"):
            return chosen(out, compared("lt" if fn == "min" else "gt", a, b, dtype), a, b)
        if fn == "shr":
            shifted = calc("shr", without_last_bit(a), _step(out, "sub", b, 1))
            return chosen(out, calc("eq", b, 0), a, shifted)
        if fn == "abs":
            return a
    return _step(out, fn, *args)


def rounded(out: Writer, x: Expr, mode: str) -> Expr:
    """A float as the whole float that a cast to an integer takes."""
    small = chosen(out, calc("lt", calc("abs", x), _WHOLE_FROM), x, 0.0)
    whole = _step(out, "INT32", small)
    fraction = _step(out, "sub", small, whole)
    distance, is_odd = calc("abs", fraction), calc("and", whole, 1)
    goes_away = {
        "floor": calc("lt", fraction, 0.0),
        "ceil": calc("gt", fraction, 0.0),
        "round": calc("ge", distance, 0.5),
        "rint": calc("or", calc("gt", distance, 0.5), calc("and", calc("eq", distance, 0.5), is_odd)),
        "odd": calc("xor", is_odd, 1),
    }.get(mode, 0)
    direction = calc("sub", calc("gt", fraction, 0.0), calc("lt", fraction, 0.0))
    near = calc("FP32", calc("add", whole, calc("mul", direction, goes_away)))
    return chosen(out, calc("ne", small, 0.0), near, x)


def _beats(fn: str, item: Expr, best: Expr, dtype: DataType) -> Expr:
    """For `argmax` and `argmin`, where the first NaN wins."""
    holds = compared("gt" if fn == "argmax" else "lt", item, best, dtype)
    if dtype.is_float:
        holds = calc("or", holds, calc("and", calc("ne", item, item), calc("eq", best, best)))
    return holds


def reduce(out: Writer, fn: str, x: Strided, axis: int, count: Expr, dtype: DataType) -> Strided:
    """As `vector.reduce`."""
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    result = copies.filled(out, 0, shape, dtype)
    total, place = Var("total", x.dtype.is_float), Var("place")
    with out.when(positive(count)), out.loops(shape) as at:
        out.fragment += [Assign(total, copies.element(out, x, at)), Assign(place, 0)]
        with out.loop("n", calc("sub", count, 1)) as n:
            item = copies.element(out, x, [*at[:axis], add(n, 1), *at[axis + 1 :]])
            if fn in _COMBINED_BY:
                combined = computed(out, _COMBINED_BY[fn], (total, item), x.dtype)
                out.fragment.append(Assign(total, combined))
            else:
                out.choose(_beats(fn, item, total, x.dtype), [Assign(total, item), Assign(place, add(n, 1))], [])
        _store(out, result, at, total if fn in _COMBINED_BY else place)
    return result


def argsort(out: Writer, x: Strided) -> Strided:
    """An insertion sort of each row's places. It is quick where few elements are out of order."""
    result, hole = strided.new(out, x.shape, DataType.INT32), Var("hole")
    with out.loops(x.shape) as (*row, column):
        item = copies.element(out, x, [*row, column])
        out.fragment.append(Assign(hole, column))
        test: Fragment = []
        with out.into(test):
            _store(out, result, [*row, hole], column)
            earlier = copies.element(out, result, [*row, calc("max", calc("sub", hole, 1), 0)])
            rival = copies.element(out, x, [*row, earlier])
            is_before = compared("gt", item, rival, x.dtype)
            if x.dtype.is_float:  # NaN comes last
                is_before = calc("or", is_before, calc("and", calc("ne", rival, rival), calc("eq", item, item)))
        with out.into([]) as body:
            _store(out, result, [*row, hole], earlier)
            body.append(Assign(hole, calc("sub", hole, 1)))
        out.fragment.append(While(finished(test), is_before, finished(body)))
    return result
