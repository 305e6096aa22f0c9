"""LowerLanes: a `split_aiv` region becomes a loop over the two vector lanes."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.language.parser.merging import undefined
from pypto.ops import control
from pypto.ops.chips import CORES
from pypto.ops.standard import system
from pypto_core import Builder, Function, Op, Operand, Program, Rewriter, Target, Value

from .queries import forbid

_LOWERED = (control.split_aiv, system.get_subblock_idx, system.available_cluster_count, system.available_aiv_count)


class _Lowering(Rewriter):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._cores = CORES[target.chip]
        self._lane: Operand = 0

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is system.get_subblock_idx:
            return [self._lane]
        if op.definition in (system.available_cluster_count, system.available_aiv_count):
            return [self._cores.cube if op.definition is system.available_cluster_count else self._cores.vector]
        if op.definition is not control.split_aiv:
            return self.keep(op)
        inits = tuple(undefined(result.type) for result in op.results)
        lane = Value(control.INDEX, "lane")
        outer, self._lane = self._lane, lane
        with Builder() as body:
            yielded = self.splice(op.regions[0], [lane])
        self._lane = outer
        region = body.block([lane, *(result.fresh() for result in op.results)], yielded)
        args = {"start": 0, "stop": 2, "step": 1, "init_values": inits, "kind": "lanes"}
        return control.for_.emit(args, [result.fresh() for result in op.results], [region]).results


def run(program: Program, target: Target) -> Program:
    def lowered(function: Function) -> Function:
        is_affected = any(op.definition in _LOWERED for op in function.body.walk())
        return _Lowering(target).function(function) if is_affected else function

    return program.with_functions(list(map(lowered, program.functions.values())))


def verify(program: Program, target: Target) -> None:
    forbid(program, lambda op: op.definition in _LOWERED, "is not lowered")
