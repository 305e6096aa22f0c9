"""The functions that `primitives.scalar` computes. One row holds all that is known of each, its C form too.

Integers are combined in 64 bits, wrapping, and floats in FP32.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from pypto_core import RunError


class ScalarForm(NamedTuple):
    """A scalar function on integers, or on floats."""

    evaluate: Callable[..., Any]
    """On Python integers, whose result is wrapped afterwards, or on `np.float32`."""
    c: str
    """An expression of `a` and `b` that is both C and C++, and never undefined. It may name int64_t and uint64_t."""
    needs_libm: bool = False
    """Whether that expression may call the C library, which a chip's kernel lacks."""


@attrs.frozen
class ScalarFunction:
    """One function. A form is None where it is not defined on that kind of number."""

    name: str
    on_integers: ScalarForm | None
    on_floats: ScalarForm | None
    arity: int = 2
    symbol: str = ""
    """The infix operator that means exactly this in Python and in C, on every number that it takes."""
    mirrored: str = ""
    """The function that gives the same with its operands swapped, if there is one."""
    is_comparison: bool = False
    is_bitwise: bool = False
    """Whether two BOOLs give a BOOL."""
    divides: bool = False
    """Whether an integer 0 on the right stops the run. The backend checks for that; the C form gives 0."""
    right_identity: int | None = None
    """The integer on the right that leaves the left operand as it is."""


def division_by_zero() -> RunError:
    """The error of a function that `divides`."""
    return RunError("integer division by zero", fix="guard the division with an `if`", code="division")


def _quotient(a: int, b: int) -> int:
    """Truncates toward zero, as the chip does."""
    if b == 0:
        raise division_by_zero()
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _arithmetic(name: str, sign: str, right_identity: int, mirrored: str = "") -> ScalarFunction:
    compute = getattr(operator, name)
    wrapping = ScalarForm(compute, f"(int64_t)((uint64_t)a {sign} (uint64_t)b)")
    return ScalarFunction(
        name, wrapping, ScalarForm(compute, f"a {sign} b"), mirrored=mirrored, right_identity=right_identity
    )


def _comparison(name: str, symbol: str, mirrored: str) -> ScalarFunction:
    form = ScalarForm(getattr(operator, name), f"a {symbol} b")
    return ScalarFunction(name, form, form, symbol=symbol, mirrored=mirrored, is_comparison=True)


def _bitwise(name: str, symbol: str, compute: Callable[[int, int], int]) -> ScalarFunction:
    form = ScalarForm(compute, f"a {symbol} b")
    return ScalarFunction(name, form, None, symbol=symbol, mirrored=name, is_bitwise=True)


_NEGATED = "(int64_t)(0 - (uint64_t)a)"

_ROWS = (
    _arithmetic("add", "+", right_identity=0, mirrored="add"),
    _arithmetic("sub", "-", right_identity=0),
    _arithmetic("mul", "*", right_identity=1, mirrored="mul"),
    ScalarFunction("div", None, ScalarForm(operator.truediv, "a / b")),
    ScalarFunction(
        "floordiv",
        ScalarForm(_quotient, f"b == -1 ? {_NEGATED} : b ? a / b : 0"),
        ScalarForm(lambda a, b: np.trunc(a / b), "__builtin_truncf(a / b)", needs_libm=True),
        divides=True,
        right_identity=1,
    ),
    ScalarFunction(
        "mod",
        ScalarForm(lambda a, b: a - _quotient(a, b) * b, "b == -1 || !b ? 0 : a % b"),
        ScalarForm(np.fmod, "__builtin_fmodf(a, b)", needs_libm=True),
        divides=True,
    ),
    ScalarFunction(
        "min",
        ScalarForm(min, "a < b ? a : b"),
        ScalarForm(lambda a, b: a if a < b or math.isnan(a) else b, "a < b || a != a ? a : b"),
    ),
    ScalarFunction(
        "max",
        ScalarForm(max, "a > b ? a : b"),
        ScalarForm(lambda a, b: a if a > b or math.isnan(a) else b, "a > b || a != a ? a : b"),
    ),
    ScalarFunction("neg", ScalarForm(operator.neg, _NEGATED), ScalarForm(operator.neg, "-a"), arity=1),
    ScalarFunction(
        "abs",
        ScalarForm(abs, f"a < 0 ? {_NEGATED} : a"),
        ScalarForm(abs, "__builtin_fabsf(a)", needs_libm=True),
        arity=1,
    ),
    _bitwise("and", "&", operator.and_),
    _bitwise("or", "|", operator.or_),
    _bitwise("xor", "^", operator.xor),
    ScalarFunction(
        "shl",
        ScalarForm(lambda a, b: a << b if 0 <= b < 64 else 0, "(uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0"),
        None,
    ),
    ScalarFunction(
        "shr", ScalarForm(lambda a, b: a >> (b if 0 <= b < 64 else 63), "a >> ((uint64_t)b < 64 ? b : 63)"), None
    ),
    # In the order of the codes that `pl.cmp` takes.
    _comparison("eq", "==", mirrored="eq"),
    _comparison("ne", "!=", mirrored="ne"),
    _comparison("lt", "<", mirrored="gt"),
    _comparison("le", "<=", mirrored="ge"),
    _comparison("gt", ">", mirrored="lt"),
    _comparison("ge", ">=", mirrored="le"),
)

SCALAR_FUNCTIONS = {function.name: function for function in _ROWS}
"""Every function, by the name that `scalar` takes as `fn`."""

COMPARISONS = {function.name: function for function in _ROWS if function.is_comparison}
"""Those that give a BOOL. Tiles have them too, under the same names."""


def c_definition(function: ScalarFunction, name: str, *, on_floats: bool) -> str:
    """A C function of this name, such as `int64_t name(int64_t a, int64_t b) { ... }`. It has no qualifiers."""
    form = function.on_floats if on_floats else function.on_integers
    assert form is not None
    number = "float" if on_floats else "int64_t"
    parameters = ", ".join(f"{number} {letter}" for letter in "ab"[: function.arity])
    return f"{'int64_t' if function.is_comparison else number} {name}({parameters}) {{ return {form.c}; }}"
