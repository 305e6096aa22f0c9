"""ShareTiles: a kernel loads or computes each tile once. Ask for it with `RunConfig(passes=["ShareTiles"])`.

An op that takes a tensor loads it, so `pl.mul(x, pl.exp(x))` reads `x` twice. This pass lets both uses share a load.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from pypto.ops import properties
from pypto_core import Block, Op, Operand, Pass, Program, Rewriter, Stage, Target, Value, has_side_effects, hookimpl

PYPTO_API_VERSION = 1


def _identity(arg: Any) -> Hashable:
    if isinstance(arg, tuple):
        return tuple(map(_identity, arg))
    return arg if isinstance(arg, Value) else repr(arg)  # 0.0 == -0.0, and their products differ


class _Sharer(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._computed: dict[Hashable, Sequence[Value]] = {}
        self._loaded: dict[Hashable, Sequence[Value]] = {}

    def block(self, block: Block) -> Block:
        # What a region makes is not visible after it. It may run again after a write, so it starts without loads.
        outer = self._computed, self._loaded
        self._computed, self._loaded = dict(self._computed), {}
        rewritten = super().block(block)
        self._computed, self._loaded = outer
        return rewritten

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if has_side_effects(op):
            self._loaded.clear()  # any two tensors may overlap, and after a barrier other blocks have written
            return self.keep(op)
        if op.regions or not all(result.is_tile for result in op.results):
            return self.keep(op)
        known = self._loaded if op.effects.reads else self._computed
        identity = op.definition, _identity(tuple(op.args.values()))
        if identity not in known:
            known[identity] = self.keep(op)
        return known[identity]


def run(program: Program, target: Target) -> Program:
    functions = program.functions.values()
    return program.with_functions([_Sharer().function(f) if f.func_type.is_kernel else f for f in functions])


@hookimpl
def pypto_passes() -> list[Pass]:
    summary = "Load or compute each tile of a kernel once"
    return [Pass("ShareTiles", run, Stage.OPTIMIZE, summary, requires=(properties.SIMPLIFIED,))]
