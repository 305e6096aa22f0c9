"""Names, numbers and scalar expressions in C++. The user's text is only ever a name, a string or a comment."""

from __future__ import annotations

import linecache
import math
import re
from collections import Counter
from pathlib import PurePath

import numpy as np

from pypto.ops.scalar_functions import SCALAR_FUNCTIONS, c_definition
from pypto_core import DataType, Span, UnsupportedError
from pypto_machine.scalars import Calc, Expr, Var, facts, is_conversion, is_float, works_in_floats

_TYPES = {
    DataType.FP32: "float",
    DataType.FP16: "half",
    DataType.BF16: "bfloat16_t",
    DataType.FP8E4M3FN: "float8_e4m3_t",
    DataType.FP8E5M2: "float8_e5m2_t",
    DataType.BOOL: "uint8_t",
}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "/", "mod": "%"}
"""C++'s own, which read better than a call, and stand for it wherever they mean the same."""
_WITHOUT_LIBM = {"floordiv": "whole_part({} / {})", "mod": "float_rest({}, {})", "abs": "magnitude({})"}
"""What scalars.h has in place of the C library, for functions of floats."""
_FRACTION_BITS = {DataType.FP8E4M3FN: 3, DataType.FP8E5M2: 2}
_INT64_LIMIT = 1 << 63


def c_type(dtype: DataType) -> str:
    if dtype.is_integer and dtype.bits >= 8:
        return f"{dtype.kind}{dtype.bits}_t"
    if dtype not in _TYPES:
        raise UnsupportedError(f"the chip's kernels cannot take {dtype}", fix="use a type of 8 bits or more")
    return _TYPES[dtype]


def comment(text: str) -> str:
    # A backslash at the end would join the next line to the comment.
    return "// " + "".join(char if char.isprintable() else " " for char in text).rstrip(" \\")


def place(span: Span | None) -> str:
    return f"{PurePath(span.file).name}:{span.line}" if span else "kernel"


def source_comment(span: Span) -> str:
    return comment(f"{place(span)}: {linecache.getline(span.file, span.line).strip()}")


def string(text: str) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


def number(value: int | float) -> str:
    if isinstance(value, int):
        return "INT64_MIN" if value == -(1 << 63) else str(int(value))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return f"{np.format_float_scientific(single, trim='0') if 'e' in str(single) else single!s}f"
    if math.isnan(single):
        return '__builtin_nanf("")'
    return "__builtin_inff()" if value > 0 else "-__builtin_inff()"


def _operator(expr: Calc, on_floats: bool) -> str:
    """The infix operator that computes this, or ""."""
    function = SCALAR_FUNCTIONS[expr.fn]
    if function.divides and (on_floats or facts(expr.args[1]).low <= 0):
        return ""
    return function.symbol or _OPERATORS.get(expr.fn, "")


class Names:
    """The names of one C++ function, and its expressions.

    Each name ends in a number, so it is no keyword, and no macro of the vendor's.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.variables: dict[Var, str] = {}
        self.definitions: set[str] = set()
        """Those of the scalar functions that its expressions call."""

    def new(self, wish: str) -> str:
        stem = "_".join(re.findall("[a-z0-9]+", wish.lower())).lstrip("0123456789_")[:40] or "t"
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem] - 1}"

    def expression(self, expr: Expr) -> str:
        """Without parentheses around the whole."""
        text = self.term(expr)
        return text[1:-1] if text[0] == "(" else text

    def assigned(self, expr: Expr) -> str:
        """The value of a variable. That may be the program's own arithmetic, which wraps; an address never does."""
        if isinstance(expr, Calc) and expr.fn in ("add", "sub", "mul") and not is_float(expr):
            low, high, _ = facts(expr)
            if not -_INT64_LIMIT <= low <= high < _INT64_LIMIT:
                return self._call(expr.fn, list(map(self.expression, expr.args)), on_floats=False)
        return self.expression(expr)

    def term(self, expr: Expr) -> str:
        if isinstance(expr, Var):
            if expr not in self.variables:
                self.variables[expr] = self.new(expr.name or "n")
            return self.variables[expr]
        if not isinstance(expr, Calc):
            return number(expr)
        if is_conversion(expr.fn):
            return self._converted(expr.args[0], DataType[expr.fn])
        on_floats = works_in_floats(expr.fn, expr.args)
        args = [self._converted(arg, DataType.FP32) if on_floats else self.term(arg) for arg in expr.args]
        if operator := _operator(expr, on_floats):
            return f"({args[0]} {operator} {args[1]})"
        return self._call(expr.fn, args, on_floats=on_floats)

    def _call(self, fn: str, args: list[str], *, on_floats: bool) -> str:
        function = SCALAR_FUNCTIONS[fn]
        form = function.on_floats if on_floats else function.on_integers
        if form is None or form.needs_libm:
            if fn not in _WITHOUT_LIBM:
                raise UnsupportedError(
                    f"the chip's scalar unit has no `{fn}` of floats", fix="compute it in orchestration"
                )
            return _WITHOUT_LIBM[fn].format(*args)
        name = f"float_{fn}" if on_floats else f"int_{fn}"
        self.definitions.add(c_definition(function, name, on_floats=on_floats))
        return f"{name}({', '.join(args)})"

    def _converted(self, expr: Expr, dtype: DataType) -> str:
        if dtype is DataType.BOOL:
            return f"({self.term(expr)} != 0)"
        if dtype is DataType.FP32:
            return self.term(expr) if is_float(expr) else f"float({self.expression(expr)})"
        if dtype in _FRACTION_BITS:
            return f"nearest_float8<{_FRACTION_BITS[dtype]}>({self._converted(expr, DataType.FP32)})"
        if is_float(expr) and not dtype.is_float:
            return f"truncated<{c_type(dtype)}>({self.expression(expr)})"
        return self.term(expr) if dtype.bits == 64 else f"widen(narrow<{c_type(dtype)}>({self.expression(expr)}))"
