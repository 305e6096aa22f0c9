"""Scalar arithmetic. The functions themselves come from the scalar table."""

from __future__ import annotations

from pypto.ops import primitives
from pypto.ops.meanings import works_in_floats
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_core import DataType, Op, Program, Value

from ..code import FunctionBuilder
from ..kernels.footprint import Footprint, Interval
from ..manifest import Site
from ..rule import OpRule
from ..spelling import listed, scalar_function

_BOUNDED_AT_RUN_TIME = frozenset({"floordiv", "mod", "min", "max", "shl", "shr", "and"})
"""The functions that pt_ranges.h has. The result of one that is not bounded counts as any integer."""


class Scalar(OpRule):
    """An operator, or a call of the row's C form."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        code, row = function.code, SCALAR_FUNCTIONS[op["fn"]]
        on_floats = works_in_floats(row.name, op["args"])
        args = [code.cast(arg, DataType.FP32) if on_floats else code.operand(arg) for arg in op["args"]]
        if row.divides and not on_floats:
            divisor = op["args"][1]
            if isinstance(divisor, Value) or divisor == 0:
                code.fault_if(f"{args[1]} == 0", op, "PT_DIVISION_BY_ZERO")
        if row.symbol:
            expression = f"{row.symbol}{args[0]}" if row.arity == 1 else f"{args[0]} {row.symbol} {args[1]}"
        else:
            expression = f"{scalar_function(row.name, on_floats=on_floats)}({listed(args)})"
        function.define(op.result, expression)

    def interval(self, op: Op, footprint: Footprint) -> Interval | None:
        fn, args = op["fn"], [footprint.interval_of(arg) for arg in op["args"]]
        folded = {"add": footprint.add, "sub": footprint.sub, "mul": footprint.mul}
        if fn in folded:
            return folded[fn](*args)
        if fn == "neg":
            return footprint.sub(Interval(0, 0), *args)
        return footprint.call(fn, *args) if fn in _BOUNDED_AT_RUN_TIME else None


class ScalarCast(OpRule):
    """A conversion of one number."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.define(op.result, function.code.cast(op["x"], op["dtype"]))

    def interval(self, op: Op, footprint: Footprint) -> Interval:
        x, dtype = footprint.interval_of(op["x"]), op["dtype"]
        return x if dtype.bits == 64 else footprint.call("wrap", x, Interval(*dtype.limits))


class Require(OpRule):
    """A fault, whose message stays in the manifest."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.code.fault_if(f"!{function.code.operand(op['condition'])}", op, "PT_REQUIRE_FAILED")

    def site(self, op: Op, program: Program) -> Site:
        return Site(op.span, op["message"])


RULES = [
    Scalar(primitives.scalar),
    ScalarCast(primitives.scalar_cast),
    Require(primitives.require),
]
