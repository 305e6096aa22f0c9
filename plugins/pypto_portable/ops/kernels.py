"""The kernels of a program, each with the ops of the helpers that it calls."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import attrs

from pypto.ops import control
from pypto.ops.chips import Chip
from pypto_core import Block, Function, FunctionType, Op, Program

from .uses import CUBE_OPS


@attrs.frozen(slots=False)
class Kernel:
    """A `pl.at` or `pl.spmd` block, or a kernel function at one of its calls."""

    launch: Op
    block: Block
    function: Function | None
    program: Program
    chip: Chip

    @functools.cached_property
    def functions(self) -> list[Function]:
        """Its own function, if it has one, and all that it calls."""
        found = {self.function.name: self.function} if self.function else {}
        pending = [self.block]
        while pending:
            for op in pending.pop().walk():
                if op.definition is control.call and op["callee"] not in found:
                    found[op["callee"]] = self.program.functions[op["callee"]]
                    pending.append(found[op["callee"]].body)
        return list(found.values())

    @functools.cached_property
    def ops(self) -> list[Op]:
        blocks = dict.fromkeys([self.block, *(function.body for function in self.functions)])
        return [op for block in blocks for op in block.walk()]

    @property
    def is_written_by_core(self) -> bool:
        """Whether its user has made separate functions of its cube and vector parts."""
        kinds = (FunctionType.AIC, FunctionType.AIV, FunctionType.Group)
        return any(function.func_type in kinds for function in self.functions)

    @property
    def uses_cube(self) -> bool:
        has_cube_part = any(function.func_type is FunctionType.AIC for function in self.functions)
        return has_cube_part or any(op.name in CUBE_OPS for op in self.ops)


def kernels_of(function: Function, program: Program, chip: Chip) -> Iterator[Kernel]:
    """Those that a function launches."""
    pending = [] if function.func_type.is_kernel else [function.body]
    while pending:
        for op in pending.pop().ops:
            callee = program.functions[op["callee"]] if op.definition is control.call else None
            if op.definition in (control.at, control.spmd):
                yield Kernel(op, op.regions[0], None, program, chip)
            elif callee and callee.func_type.is_kernel:
                yield Kernel(op, callee.body, callee, program, chip)
            else:
                pending += op.regions
