"""InlineFunctions: what is neither launched as a task nor recorded as a graph is spliced into its caller."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pypto.ops import control
from pypto_core import Composite, Function, FunctionType, Op, Operand, Program, ProgramError, Rewriter, Target

from .queries import calls, forbid, reachable

MAX_OPS = 500_000


def _stays_a_call(callee: Function, target: Target) -> bool:
    return callee.func_type.is_kernel or (callee.func_type is FunctionType.Graph and target.runtime.records_graphs)


class _Inliner(Rewriter):
    def __init__(self, program: Program, target: Target, caller: Function) -> None:
        super().__init__()
        self._program, self._target, self._caller = program, target, caller
        self._in_kernel = caller.func_type.is_kernel

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition in (control.at, control.spmd):
            outer, self._in_kernel = self._in_kernel, True
            task = self.keep(op)
            self._in_kernel = outer
            return task
        if isinstance(op.definition, Composite) and len(op.results) == 1 and op.result.is_scalar and not op.operands:
            return [op.definition.apply(dict(op.args))]  # literal arguments may have made it a constant
        if op.definition is not control.call:
            return self.keep(op)
        callee = self._program.functions[op["callee"]]
        if callee.func_type is FunctionType.Graph and self._in_kernel:
            raise ProgramError(
                f"the Graph function `{callee.name}` is called in a kernel", fix="call it in orchestration"
            )
        is_member = self._caller.func_type is FunctionType.Group and callee.func_type.is_kernel
        if is_member or (not self._in_kernel and _stays_a_call(callee, self._target)):
            return self.keep(op)
        results = self.splice(callee.body, op["args"])
        made = control.made_by(callee)
        return [new for old, new in zip(callee.body.results, results, strict=True) if old in made]


def _check_size(program: Program) -> None:
    @functools.cache
    def size(name: str) -> int:
        body = program.functions[name].body
        callees = [op["callee"] for op in calls(body)]
        return sum(1 for _ in body.walk()) + sum(
            size(n) for n in callees if not program.functions[n].func_type.is_kernel
        )

    for name, function in program.functions.items():
        if size(name) > MAX_OPS:
            raise ProgramError(
                f"`{name}` would have {size(name)} ops after inlining, and the limit is {MAX_OPS}",
                function.span,
                fix="call a helper in a pl.range loop instead of many times over",
                code="limit",
            )


def run(program: Program, target: Target) -> Program:
    program = reachable(program)
    _check_size(program)
    kept = [f for f in program.functions.values() if f is program.entry or _stays_a_call(f, target)]
    inlined = [_Inliner(program, target, f).function(f) if any(calls(f.body)) else f for f in kept]
    return reachable(program.with_functions(inlined))


def verify(program: Program, target: Target) -> None:
    def calls_a_helper(op: Op) -> bool:
        return op.definition is control.call and not _stays_a_call(program.functions[op["callee"]], target)

    forbid(program, calls_a_helper, "is not inlined")
