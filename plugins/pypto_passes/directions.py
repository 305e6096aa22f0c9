"""DeriveDirections: the chip orders a task after earlier writers only if it reads, so some `Out`s become `InOut`."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto_core import (
    Aliases,
    ArgDirection,
    Function,
    FunctionType,
    Op,
    Operand,
    ParamDirection,
    Program,
    ProgramError,
    Rewriter,
    Target,
    Value,
)

from .queries import calls, map_orchestration, orchestration


class _Deriver(Rewriter):
    """Follows what has been written so far through one function, and gives each launch its directions."""

    def __init__(self, program: Program, function: Function) -> None:
        super().__init__()
        self._functions = program.functions
        self._directions: dict[Op, tuple[ArgDirection, ...]] = {}
        self._aliases = Aliases(function.body)
        # A Graph function cannot see who wrote its boundary before the call.
        is_graph = function.func_type is FunctionType.Graph
        pairs = zip(function.params, function.directions, strict=True)
        written = {param for param, direction in pairs if is_graph or direction is ParamDirection.InOut}
        self._derive(function.body.ops, written, sequential=False)

    def _derive(self, ops: Sequence[Op], written: set[Value], sequential: bool) -> None:
        for op in ops:
            if op.definition is control.call:
                self._directions[op] = tuple(self._of_call(op, written, sequential))
                written |= self._aliases.accesses([op])[1]
            repeats = op.is_loop and op.args.get("kind") != "parallel"
            arms = [set(written) for _ in op.regions] if len(op.regions) > 1 else [written] * len(op.regions)
            for region, seen in zip(op.regions, arms, strict=True):
                self._derive(region.ops, seen, sequential or repeats)
            written.update(*(seen for seen in arms if seen is not written))

    def _of_call(self, op: Op, written: set[Value], sequential: bool) -> list[ArgDirection]:
        found = []
        for n, (arg, declared) in enumerate(zip(op["args"], self._functions[op["callee"]].directions, strict=True)):
            if not (isinstance(arg, Value) and arg.is_tensor):
                continue
            if n in op["no_dep"]:
                found.append(ArgDirection.NoDep)
            elif declared is ParamDirection.In:
                found.append(ArgDirection.Input)
            elif declared is ParamDirection.InOut or sequential or self._aliases.roots(arg) & written:
                found.append(ArgDirection.InOut)
            else:
                found.append(ArgDirection.OutputExisting)
        return found

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is not control.call:
            return self.keep(op)
        directions = self._directions[self.original(op)]
        is_launch = self._functions[op["callee"]].func_type.is_kernel
        return self.keep(op.with_args(directions=directions) if is_launch else op)


def run(program: Program, target: Target) -> Program:
    return map_orchestration(program, lambda function: _Deriver(program, function).function(function))


def verify(program: Program, target: Target) -> None:
    for op in (op for function in orchestration(program) for op in calls(function.body)):
        if program.functions[op["callee"]].func_type.is_kernel and op["directions"] is None:
            raise ProgramError("this launch has no directions", op.span)
