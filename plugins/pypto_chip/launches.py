"""PlanKernels: each kernel gets its machine code, and each launch the tensors and contexts that this code needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS
from pypto.ops.standard import hints
from pypto_core import (
    DYNAMIC,
    ArgDirection,
    Block,
    DataType,
    Function,
    Op,
    Operand,
    ParamDirection,
    Program,
    Rewriter,
    Target,
    TensorType,
    Value,
    warn,
)
from pypto_machine import WHOLE_OPS, verifier
from pypto_machine.attribute import with_machine_code
from pypto_machine.code import BlockBarrier, Code, Kernel, instructions, walk, with_bodies

from . import contexts, fitting, parameters, ranks

_CACHE_LINE_WORDS = 16
_WORD = DataType.INT32


class _Needs(NamedTuple):
    """The tensors that a kernel's code needs beyond its own."""

    workspace_words: int
    """For each block."""
    has_barrier: bool


def _trimmed(kernel: Kernel, needs: _Needs) -> Kernel:
    """Without the last two tensors, where it has no use for them."""
    *tensors, workspace, arrivals = kernel.tensors
    if needs.workspace_words:
        tensors.append(workspace)
    if not needs.has_barrier:
        return attrs.evolve(kernel, tensors=tuple(tensors))

    def renumbered(code: Code) -> Code:
        return tuple(
            BlockBarrier(len(tensors)) if isinstance(s, BlockBarrier) else with_bodies(s, renumbered) for s in code
        )

    return attrs.evolve(kernel, tensors=(*tensors, arrivals), body=renumbered(kernel.body))


def _planned(function: Function, kernel: Kernel) -> Function:
    count = sum(param.is_tensor for param in function.params)
    added = tuple(Value(TensorType((DYNAMIC,), _WORD), tensor.name) for tensor in kernel.tensors[count:])
    return attrs.evolve(
        with_machine_code(function, kernel),
        body=Block((*function.params, *added), function.body.ops, function.body.results),
        directions=function.directions + (ParamDirection.InOut,) * len(added),
    )


class _Launches(Rewriter):
    """Gives each launch the tensors that its kernel needs, and drops the hints that only a kernel can follow."""

    def __init__(self, needs: dict[str, _Needs]) -> None:
        super().__init__()
        self._needs = needs

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.name in WHOLE_OPS:
            name = "prefetch" if op.definition is hints.start_prefetch else op.name
            warn(f"{op.args.get('hint', f'pl.{name}')} has no effect in orchestration", op.span)
            return ()
        needs = self._needs.get(op["callee"]) if op.definition is control.call else None
        if needs is None or not any(needs):
            return self.keep(op)
        added = []
        if needs.workspace_words:
            blocks = 1 if op["core_num"] is None else scalars.apply("max", op["core_num"], 1)
            added.append(prim.allocate((scalars.apply("mul", blocks, needs.workspace_words),), _WORD))
            added[-1].name = "workspace"
        if needs.has_barrier:
            added.append(prim.allocate((_CACHE_LINE_WORDS,), _WORD, init=0))
            added[-1].name = "arrivals"
        first = sum(isinstance(arg, Value) and arg.is_tensor for arg in op["args"])
        places = frozenset(range(first, first + len(added)))
        effects = attrs.evolve(op.effects, reads=op.effects.reads | places, writes=op.effects.writes | places)
        # Printed IR from a later point of a pipeline has its directions already.
        directions = op["directions"] and (*op["directions"], *(ArgDirection.InOut for _ in added))
        launch = op.with_args(args=(*op["args"], *added), directions=directions or None)
        return self.keep(attrs.evolve(launch, effects=effects))


def run(program: Program, target: Target) -> Program:
    program, known_by_kernel = contexts.passed_down(program, parameters.known(program))
    chip, functions, needs = CHIPS[target.chip], dict(program.functions), {}
    for name, known in known_by_kernel.items():
        ranks.check_deferred_waits(functions[name].body)
        kernel, workspace_bytes = fitting.fit(functions[name], known, chip)
        for instruction in instructions(kernel.body):
            for refusal in verifier.refusals(instruction, chip):
                raise refusal
        has_barrier = any(isinstance(statement, BlockBarrier) for statement in walk(kernel.body))
        needs[name] = _Needs(workspace_bytes // _WORD.get_byte(), has_barrier)
        functions[name] = _planned(functions[name], _trimmed(kernel, needs[name]))
    return program.with_functions(
        [f if f.func_type.is_kernel else _Launches(needs).function(f) for f in functions.values()]
    )
