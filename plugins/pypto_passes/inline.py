"""InlineFunctions: what is neither launched as a task nor recorded as a graph is spliced into its caller."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pypto.ops import control
from pypto.ops.externals import external_of
from pypto.ops.function_attributes import ON_HOST, SUB_WORKER
from pypto.ops.probes import without_probes
from pypto_core import Composite, Function, FunctionType, Op, Operand, Program, ProgramError, Rewriter, Target

from .queries import calls, forbid, not_on_its_own, reachable

MAX_OPS = 500_000


def _stays_a_call(callee: Function, target: Target) -> bool:
    return callee.func_type.is_kernel or (callee.func_type is FunctionType.Graph and target.runtime.records_graphs)


class _Inliner(Rewriter):
    """Splices helpers into one caller. A Spmd function leaves its block count on the launches in it."""

    def __init__(self, program: Program, target: Target, caller: Function) -> None:
        super().__init__()
        self._program, self._target, self._caller = program, target, caller
        self._in_kernel = caller.func_type.is_kernel
        self._blocks: dict[str, Any] = {}
        """What the Spmd function that is being spliced says of its launches."""

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition in (control.at, control.spmd):
            outer, self._in_kernel = self._in_kernel, True
            task = self._kernel_block(op)
            self._in_kernel = outer
            return task
        if isinstance(op.definition, Composite) and len(op.results) == 1 and op.result.is_scalar and not op.operands:
            return [op.definition.apply(dict(op.args))]  # literal arguments may have made it a constant
        if op.definition is not control.call:
            return self.keep(op)
        callee = self._program.functions[op["callee"]]
        if "device" in op.args or callee.attributes.keys() & {ON_HOST, SUB_WORKER}:
            raise ProgramError(
                f"this call of `{callee.name}` is the host's work, and it stands in a chip's function",
                fix="move it to a @pl.jit.host function, or one with level=pl.Level.HOST",
                code="misplaced",
            )
        if callee.func_type is FunctionType.Graph and self._in_kernel:
            raise ProgramError(
                f"the Graph function `{callee.name}` is called in a kernel", fix="call it in orchestration"
            )
        if self._in_kernel and external_of(callee):
            raise not_on_its_own(callee)
        is_member = self._caller.func_type is FunctionType.Group and callee.func_type.is_kernel
        if is_member:
            return self.keep(op)
        if not self._in_kernel and _stays_a_call(callee, self._target):
            if callee.func_type.is_kernel and op["core_num"] is None:
                op = op.with_args(**(self._blocks or _declared_blocks(callee, op)))
            return self.keep(op)
        outer_blocks = self._blocks
        if callee.func_type is FunctionType.Spmd and not self._in_kernel:
            self._blocks = _declared_blocks(callee, op)
        results = self.splice(callee.body, op["args"])
        self._blocks = outer_blocks
        made = control.made_by(callee)
        return [new for old, new in zip(callee.body.results, results, strict=True) if old in made]

    def _kernel_block(self, op: Op) -> Sequence[Operand]:
        if not (self._blocks and op.definition is control.at):
            return self.keep(op)
        if op["no_dep_args"]:
            raise ProgramError("in a Spmd function, pl.at takes no no_dep_args=", fix="call a kernel with pl.no_dep")
        args = {name: arg for name, arg in op.args.items() if name != "no_dep_args"} | self._blocks
        return control.spmd.emit(args, [task.fresh() for task in op.results], [self.block(op.regions[0])]).results


def _declared_blocks(callee: Function, call: Op) -> dict[str, Any]:
    """The block count that a function's own attributes give to a launch that states none."""
    if "core_num" not in callee.attributes:
        return {}
    count = callee.attributes["core_num"]
    if isinstance(count, str):
        pairs = zip(callee.params, call["args"], strict=True)
        integers = {param.name: arg for param, arg in pairs if param.is_scalar and param.dtype.is_integer}
        if count not in integers:
            raise ProgramError(
                f"the core_num of `{callee.name}` is {count!r}, which is none of its integer parameters",
                fix="give it a constant or a parameter, or launch it with pl.spmd_submit(..., core_num=...)",
            )
        count = integers[count]
    return {"core_num": count, "sync_start": bool(callee.attributes.get("sync_start"))}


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
    program = without_probes(reachable(program), keeps_pauses=target.backend.can_observe)
    if "core_num" in program.entry.attributes:
        raise ProgramError(
            f"`{program.entry_name}` is the entry, so its core_num would launch nothing",
            program.entry.span,
            fix="call it from an Orchestration function",
        )
    _check_size(program)
    kept = [f for f in program.functions.values() if f is program.entry or _stays_a_call(f, target)]
    inlined = [_Inliner(program, target, f).function(f) if any(calls(f.body)) else f for f in kept]
    return reachable(program.with_functions(inlined))


def verify(program: Program, target: Target) -> None:
    def calls_a_helper(op: Op) -> bool:
        return op.definition is control.call and not _stays_a_call(program.functions[op["callee"]], target)

    forbid(program, calls_a_helper, "is not inlined")
