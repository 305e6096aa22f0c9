"""LowerPredicates: a predicate is read when the task starts, so on a CPU it is the kernel's first test."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.function_attributes import PREDICATE
from pypto_core import Builder, Function, Op, Operand, ParamDirection, Program, Rewriter, Target, Value

from .queries import forbid, orchestration, reachable, unique


def _has_predicate(op: Op) -> bool:
    return op.definition is control.call and op["predicate"] is not None


def _guarded(kernel: Function, name: str, predicate: tuple[Value, tuple[Operand, ...], str, int]) -> Function:
    tensor, place, comparison, number = predicate
    params = [param.fresh() for param in kernel.params]
    gate, indices = tensor.fresh(), tuple(Value(control.INDEX, "place") for _ in place)
    with Builder(isolated=True) as body:
        holds = prim.scalar(comparison, (prim.get(gate, indices), number))
        control.branch(holds, lambda: Rewriter().splice(kernel.body, params))
    directions = kernel.directions + (ParamDirection.In,) * (1 + len(indices))
    attributes = {**kernel.attributes, PREDICATE: (len(params), comparison, number)}
    guarded = body.block([*params, gate, *indices])
    return attrs.evolve(kernel, name=name, body=guarded, directions=directions, attributes=attributes)


class _Lowering(Rewriter):
    """Turns each launch with a predicate into one of a guarded copy of its kernel."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.functions = dict(program.functions)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if not _has_predicate(op):
            return self.keep(op)
        name = unique(f"{op['callee']}_if", self.functions)
        self.functions[name] = kernel = _guarded(self.functions[op["callee"]], name, op["predicate"])
        tensor, place, *_ = op["predicate"]
        options = {name: arg for name, arg in op.args.items() if name not in ("callee", "args", "predicate")}
        options["no_dep"] += (len(op["args"]),)  # the chip infers no edge from a predicate
        args = (*op["args"], tensor, *map(scalars.index, place))
        return control.emit_call(kernel, args, [result.fresh() for result in op.results], **options).results


def run(program: Program, target: Target) -> Program:
    callers = [function for function in orchestration(program) if any(map(_has_predicate, function.body.walk()))]
    if not callers:
        return program
    lowering = _Lowering(program)
    for function in callers:
        lowering.functions[function.name] = lowering.function(function)
    return reachable(program.with_functions(list(lowering.functions.values())))


def verify(program: Program, target: Target) -> None:
    forbid(program, _has_predicate, "still has a predicate")
