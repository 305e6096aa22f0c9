"""CheckScopes: inlining carries scopes along, so their placement and nesting are judged after it."""

from __future__ import annotations

from pypto.ops import control
from pypto.ops.enums import ScopeMode
from pypto_core import Block, FunctionType, Op, Program, ProgramError, Target

MAX_LOOP_DEPTH = 16
MAX_DEPTH = 64


class _Checker:
    """Walks the program from its entry, knowing the ops around each block."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._checked: set[tuple[str, bool]] = set()

    def block(self, block: Block, around: tuple[Op, ...], in_kernel: bool, manual: Op | None) -> None:
        for op in block.ops:
            if op.definition is control.scope:
                _check_scope(op, in_kernel, manual)
            elif op.definition is control.call:
                self._call(op, around, manual)
            elif in_kernel and op.definition in (control.at, control.spmd, control.cluster):
                raise ProgramError("a kernel cannot start another task", op.span, fix="move this to orchestration")
            if not op.regions:
                continue
            loops = len([outer for outer in (*around, op) if outer.is_loop])
            if loops > MAX_LOOP_DEPTH or len(around) >= MAX_DEPTH:
                raise ProgramError(
                    f"blocks may nest {MAX_DEPTH} deep, of which {MAX_LOOP_DEPTH} may be loops",
                    op.span,
                    fix="merge loops, or combine conditions with `and`",
                    code="limit",
                )
            is_manual = op.definition is control.scope and op["mode"] is ScopeMode.MANUAL
            starts_kernel = op.definition in (control.at, control.spmd)
            for region in op.regions:
                self.block(region, (*around, op), in_kernel or starts_kernel, op if is_manual else manual)

    def _call(self, op: Op, around: tuple[Op, ...], manual: Op | None) -> None:
        callee = self._program.functions[op["callee"]]
        is_graph = callee.func_type is FunctionType.Graph
        if is_graph and around and around[0].definition is control.call:
            raise ProgramError(
                f"the Graph function `{callee.name}` is called inside another, and recordings cannot nest",
                op.span,
                fix="make the inner one a @pl.jit.inline helper",
                code="graph",
            )
        if (callee.name, manual is None) not in self._checked:
            self._checked.add((callee.name, manual is None))
            self.block(callee.body, (op,), not is_graph, manual)


def _check_scope(op: Op, in_kernel: bool, manual: Op | None) -> None:
    if in_kernel:
        raise control.scope_in_kernel().at(op.span)
    if manual:
        raise ProgramError(
            "no scope can stand inside a MANUAL one",
            op.span,
            related=[(manual.span, "the manual scope is opened here")],
            fix="drop the inner scope, or move it after the manual one",
            code="scope",
        )


def verify(program: Program, target: Target) -> None:
    _Checker(program).block(program.entry.body, (), False, None)


def run(program: Program, target: Target) -> Program:
    verify(program, target)
    return program
