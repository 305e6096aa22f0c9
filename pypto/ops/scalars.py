"""Scalar arithmetic for composites and passes. It folds what it can, so static boxes stay static."""

from __future__ import annotations

import functools
import typing
from collections.abc import Hashable, Iterable
from typing import Any

from pypto_core import DataType, Operand, OperandError, Value, current_builder

from . import primitives as prim
from .kinds import Index
from .primitives.arithmetic import cast_number, evaluate
from .scalar_functions import SCALAR_FUNCTIONS

_LITERAL_DTYPES = (DataType.INDEX, DataType.FP32, DataType.BOOL)


def apply(fn: str, *args: Operand) -> Any:
    """`prim.scalar`, or a literal or an operand of the same type where that is the answer."""
    values = [arg for arg in args if isinstance(arg, Value)]
    function = SCALAR_FUNCTIONS.get(fn)
    if function is None:
        return prim.scalar(fn, args)  # which refuses it
    if not values and not (function.divides and args[1] == 0):
        prim.scalar.function(fn, args)
        return evaluate(fn, args)
    if len(args) == 2 and values and all(value.dtype is DataType.INDEX for value in values):
        a, b = args[::-1] if function.mirrored == fn and not isinstance(args[0], Value) else args
        if (type(b) is int and function.right_identity == b) or (a is b and fn in ("min", "max")):
            return a
        if (fn == "mul" and type(b) is int and b == 0) or (fn == "sub" and a is b):
            return 0
    return prim.scalar(fn, args)


def cast(x: Operand, dtype: DataType) -> Any:
    """`prim.scalar_cast`, or a literal or the operand where that is the answer."""
    if isinstance(x, Value):
        return x if x.dtype is dtype else prim.scalar_cast(x, dtype)
    return cast_number(x, dtype) if dtype in _LITERAL_DTYPES else prim.scalar_cast(x, dtype)


def index(x: Index) -> Index:
    """An integer scalar as an INDEX."""
    return cast(x, DataType.INDEX)  # type: ignore[no-any-return]


def clamp(x: Index, limit: Index) -> Index:
    """`x` brought between 0 and `limit`."""
    return apply("min", apply("max", x, 0), limit)  # type: ignore[no-any-return]


def product(factors: Iterable[Index]) -> Index:
    return functools.reduce(functools.partial(apply, "mul"), factors, 1)


def ensure(condition: Operand, cause: str, fix: str) -> None:
    """Require something of a valid box: now if it is static, else when the program runs."""
    if isinstance(condition, Value):
        prim.require(condition, f"{cause}; {fix}")
    elif not condition and current_builder().knows_boxes:
        raise OperandError(cause, fix=fix)


Linear = dict[Hashable, int]
"""A sum of terms with their coefficients. The constant's term is 1."""


class LinearForms:
    """Integer scalars as sums, so that `(i + 1) * 16 - i * 16` is known to be 16."""

    _MAX_DEPTH = 100

    def __init__(self) -> None:
        self._forms: dict[Value, Linear] = {}
        self._terms: dict[Hashable, object] = {}

    def difference(self, a: Index, b: Index) -> int | None:
        """`a - b`, if that is a constant."""
        return _constant(_plus(self._form(a), self._form(b), -1))

    def _form(self, x: Operand, depth: int = 0) -> Linear:
        if not isinstance(x, Value):
            return {1: int(x)} if x else {}
        if x not in self._forms:
            self._forms[x] = self._derive(x, depth) if depth < self._MAX_DEPTH else {x: 1}
        return self._forms[x]

    def _derive(self, x: Value, depth: int) -> Linear:
        op = x.producer
        if op is None or op.regions or op.effects.reads or op.effects.ordered or not x.dtype.is_integer:
            return {x: 1}

        def key(arg: Any) -> Hashable:
            if isinstance(arg, tuple):
                return tuple(map(key, arg))
            if isinstance(arg, Value) and arg.is_scalar and arg.dtype.is_integer:
                return frozenset(self._form(arg, depth + 1).items())
            return typing.cast(Hashable, arg)

        if op.definition is prim.scalar and op["fn"] in ("add", "sub", "mul"):
            a, b = (self._form(arg, depth + 1) for arg in op["args"])
            if op["fn"] != "mul":
                return _plus(a, b, 1 if op["fn"] == "add" else -1)
            for form, other in ((a, b), (b, a)):
                if (factor := _constant(other)) is not None:
                    return _plus({}, form, factor)
        # Two uses of a pure op on equal operands are one term.
        identity = (op.name, op.results.index(x), key(tuple(op.args.values())))
        return {self._terms.setdefault(identity, object()): 1}


def _plus(a: Linear, b: Linear, factor: int) -> Linear:
    total = {term: a.get(term, 0) + factor * b.get(term, 0) for term in a.keys() | b.keys()}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def _constant(form: Linear) -> int | None:
    return form.get(1, 0) if form.keys() <= {1} else None
