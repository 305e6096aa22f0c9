"""PlanKernels: each kernel gets its machine code, and each launch the tensors that this code needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS
from pypto_core import (
    DYNAMIC,
    Block,
    DataType,
    Function,
    Op,
    Operand,
    ParamDirection,
    Program,
    ProgramError,
    Rewriter,
    Target,
    TensorType,
    Value,
)
from pypto_machine import MACHINE_CODE, text
from pypto_machine.code import Code, Kernel, Meet, walk, with_bodies

from . import fitting, parameters

_CACHE_LINE_WORDS = 16
_WORD = DataType.INT32


class _Needs(NamedTuple):
    workspace_words: int
    """For each block."""
    meets: bool


def _trimmed(kernel: Kernel, needs: _Needs) -> Kernel:
    """Without the last two tensors, where it has no use for them."""
    *own, workspace, arrivals = kernel.tensors
    tensors = (*own, *[workspace] * bool(needs.workspace_words), *[arrivals] * needs.meets)

    def renumbered(code: Code) -> Code:
        return tuple(
            Meet(len(tensors) - 1, s.cores) if isinstance(s, Meet) else with_bodies(s, renumbered) for s in code
        )

    return attrs.evolve(kernel, tensors=tensors, cube=renumbered(kernel.cube), vector=renumbered(kernel.vector))


def _planned(function: Function, kernel: Kernel, needs: _Needs) -> Function:
    kernel = _trimmed(kernel, needs)
    count = sum(param.is_tensor for param in function.params)
    added = tuple(Value(TensorType((DYNAMIC,), _WORD), tensor.name) for tensor in kernel.tensors[count:])
    return attrs.evolve(
        function,
        body=Block((*function.params, *added), function.body.ops, function.body.results),
        directions=function.directions + (ParamDirection.InOut,) * len(added),
        attributes={**function.attributes, MACHINE_CODE: text.dumps(kernel)},
    )


class _Launches(Rewriter):
    def __init__(self, needs: dict[str, _Needs]) -> None:
        super().__init__()
        self._needs = needs

    def rewrite(self, op: Op) -> Sequence[Operand]:
        needs = self._needs.get(op["callee"]) if op.definition is control.call else None
        if needs is None or not any(needs):
            return self.keep(op)
        added = []
        if needs.workspace_words:
            blocks = 1 if op["core_num"] is None else scalars.apply("max", op["core_num"], 1)
            added.append(prim.allocate((scalars.apply("mul", blocks, needs.workspace_words),), _WORD))
            added[-1].name = "workspace"
        if needs.meets:
            added.append(prim.allocate((_CACHE_LINE_WORDS,), _WORD, init=0))
            added[-1].name = "arrivals"
        first = sum(isinstance(arg, Value) and arg.is_tensor for arg in op["args"])
        places = frozenset(range(first, first + len(added)))
        effects = attrs.evolve(op.effects, reads=op.effects.reads | places, writes=op.effects.writes | places)
        return self.keep(attrs.evolve(op.with_args(args=(*op["args"], *added)), effects=effects))


def run(program: Program, target: Target) -> Program:
    functions, needs = dict(program.functions), {}
    for name, known in parameters.known(program).items():
        kernel, workspace_bytes = fitting.fit(functions[name], known, CHIPS[target.chip])
        meets = any(isinstance(statement, Meet) for statement in walk((*kernel.cube, *kernel.vector)))
        needs[name] = _Needs(workspace_bytes // _WORD.get_byte(), meets)
        functions[name] = _planned(functions[name], kernel, needs[name])
    return program.with_functions(
        [f if name in needs else _Launches(needs).function(f) for name, f in functions.items()]
    )


def verify(program: Program, target: Target) -> None:
    for function in program.functions.values():
        if function.func_type.is_kernel and MACHINE_CODE not in function.attributes:
            raise ProgramError(f"`{function.name}` has no machine code", function.span)
