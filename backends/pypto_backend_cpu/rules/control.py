"""Loops, branches and scopes."""

from __future__ import annotations

from pypto.ops import control
from pypto.ops.enums import ScopeMode
from pypto_core import Op, Value

from ..code import FunctionBuilder
from ..kernels.footprint import Footprint, Interval, fitted, is_integer
from ..orchestration import OrchestrationBuilder
from ..rule import OpRule


class For(OpRule):
    """A C loop whose index never overflows."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        code = function.code
        start, stop, step = code.operands((op["start"], op["stop"], op["step"]))
        if isinstance(op["step"], Value) or op["step"] == 0:
            code.fault_if(f"{step} == 0", op, "PT_ZERO_STEP")
        function.open_results(op)
        index = code.names[op.index_params[0]] = code.fresh_name("i")
        if op["step"] == 1:
            goes_on, advance = f"{index} < {stop}", f"{index}++"
        else:
            goes_on, advance = f"pt_before({index}, {stop}, {step})", f"{index} = pt_advance({index}, {stop}, {step})"
        with code.nest(f"for (pt_int {index} = {start}; {goes_on}; {advance})", repeats=True):
            code.poll()
            function.lower_region(op, op.regions[0])

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.bound(op.index_params[0], self._indices(op, footprint))
        footprint.visit_regions(op)

    @staticmethod
    def _indices(op: Op, footprint: Footprint) -> Interval:
        start, stop, step = limits = op["start"], op["stop"], op["step"]
        if not all(isinstance(limit, int) for limit in limits):
            return footprint.call("loop", *map(footprint.interval_of, limits))
        indices = range(start, stop, step or 1) or [0]
        first, last = indices[0], indices[-1]
        return fitted(min(first, last), max(first, last))


class While(OpRule):
    """An endless C loop, which its `cond` leaves."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.open_results(op)
        with function.code.nest("for (;;)", repeats=True):
            function.code.poll()
            function.lower_region(op, op.regions[0])


class Cond(OpRule):
    """The carries already lie in the loop's results, so leaving is a plain `break`."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.code.line(f"if (!{function.code.operand(op['condition'])}) break;")


class If(OpRule):
    """A C `if`. An integer that it yields lies within the bounds of either arm."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        then, otherwise = op.regions
        function.open_results(op)
        with function.code.nest(f"if ({function.code.operand(op['condition'])})"):
            function.lower_region(op, then)
        if otherwise.ops or otherwise.results:
            with function.code.nest("else"):
                function.lower_region(op, otherwise)

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.visit_regions(op)
        for result, yielded in op.feeds.items():
            if is_integer(result):
                footprint.bound(result, footprint.call("either", *map(footprint.interval_of, yielded)))


class Scope(OpRule):
    """The runtime is told where it opens and closes."""

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        function.open_results(op)
        function.call_runtime("open_scope", function.code.site_of(op), int(op["mode"] is ScopeMode.MANUAL))
        with function.code.nest():
            function.lower_region(op, op.regions[0])
        function.call_runtime("close_scope")


RULES = [
    For(control.for_),
    While(control.while_),
    Cond(control.cond),
    If(control.if_),
    Scope(control.scope),
]
