"""Names, numbers and scalar expressions in C++. The user's text is only ever a name, a string or a comment."""

from __future__ import annotations

import linecache
import math
import re
from collections import Counter
from pathlib import PurePath

import numpy as np

from pypto_core import DataType, Span, UnsupportedError
from pypto_machine.scalars import Calc, Expr, Var, is_conversion, is_float

_TYPES = {
    DataType.FP32: "float",
    DataType.FP16: "half",
    DataType.BF16: "bfloat16_t",
    DataType.FP8E4M3FN: "float8_e4m3_t",
    DataType.FP8E5M2: "float8_e5m2_t",
    DataType.BOOL: "uint8_t",
}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ON_INTEGERS = {
    **{fn: f"({{}} {sign} {{}})" for fn, sign in (_INFIX | {"floordiv": "/", "mod": "%"}).items()},
    "neg": "(-({}))",
    "abs": "most({0}, -({0}))",
    "min": "least({}, {})",
    "max": "most({}, {})",
    "shl": "shl({}, {})",
    "shr": "shr({}, {})",
}
_ON_FLOATS = {
    **{fn: f"({{}} {sign} {{}})" for fn, sign in (_INFIX | {"div": "/"}).items()},
    "floordiv": "float_whole({} / {})",
    "neg": "(-({}))",
    "abs": "float_abs({})",
    "min": "float_least({}, {})",
    "max": "float_most({}, {})",
}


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
    return '__builtin_nanf("")' if math.isnan(single) else f"{'-' * (value < 0)}__builtin_inff()"


class Names:
    """Each name ends in a number, so it is no keyword, and no macro of the vendor's."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.variables: dict[Var, str] = {}

    def new(self, wish: str) -> str:
        stem = "_".join(re.findall("[a-z0-9]+", wish.lower())).lstrip("0123456789_")[:40] or "t"
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem] - 1}"

    def expression(self, expr: Expr) -> str:
        """Without parentheses around the whole."""
        text = self.term(expr)
        return text[1:-1] if text[0] == "(" else text

    def term(self, expr: Expr) -> str:
        if isinstance(expr, Var):
            if expr not in self.variables:
                self.variables[expr] = self.new(expr.name or "n")
            return self.variables[expr]
        if not isinstance(expr, Calc):
            return number(expr)
        if is_conversion(expr.fn):
            return self._converted(expr.args[0], DataType[expr.fn])
        if expr.fn != "div" and not any(map(is_float, expr.args)):
            return _ON_INTEGERS[expr.fn].format(*map(self.term, expr.args))
        if expr.fn not in _ON_FLOATS:
            raise UnsupportedError(
                f"the chip's scalar unit has no `{expr.fn}` of floats", fix="compute it in orchestration"
            )
        return _ON_FLOATS[expr.fn].format(*(self._converted(arg, DataType.FP32) for arg in expr.args))

    def _converted(self, expr: Expr, dtype: DataType) -> str:
        if dtype is DataType.BOOL:
            return f"({self.term(expr)} != 0)"
        if dtype is DataType.FP32:
            return self.term(expr) if is_float(expr) else f"float({self.expression(expr)})"
        if is_float(expr) and not dtype.is_float:
            return f"truncated<{c_type(dtype)}>({self.expression(expr)})"
        return self.term(expr) if dtype.bits == 64 else f"widen(narrow<{c_type(dtype)}>({self.expression(expr)}))"
