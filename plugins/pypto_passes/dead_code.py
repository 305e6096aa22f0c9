"""Drops the ops, results and carried values that nothing with an effect depends on."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pypto_core import Block, Function, Liveness, Op, Operand, Rewriter


class _Pruner(Rewriter):
    """Copies only what is needed. It makes new values, so its input stays as it was."""

    def __init__(self, liveness: Liveness) -> None:
        super().__init__()
        self._is_needed = liveness.is_needed

    def splice(self, block: Block, args: Sequence[Operand] = ()) -> tuple[Operand, ...]:
        ops = tuple(self._without_unused_results(op) for op in block.ops if self._is_needed(op))
        return super().splice(Block(block.params, ops, block.results), args)

    def _without_unused_results(self, op: Op) -> Op:
        if not op.definition.forwards_yields:
            return op
        kept = [n for n, result in enumerate(op.results) if self._is_needed(result)]
        if len(kept) == len(op.results):
            return op
        regions = [Block(old.params, old.ops, tuple(old.results[n] for n in kept)) for old in op.regions]
        if op.is_loop:
            carries = [carry for carry in op.carries if self._is_needed(carry.result)]
            regions = [attrs.evolve(regions[0], params=(*op.index_params, *(carry.param for carry in carries)))]
            op = op.with_initial_values(carry.initial for carry in carries)
        return attrs.evolve(op, results=tuple(op.results[n] for n in kept), regions=tuple(regions))


def without_dead_code(function: Function) -> Function:
    liveness = Liveness(function.body)

    def is_all_needed(op: Op) -> bool:
        return liveness.is_needed(op) and (not op.regions or all(map(liveness.is_needed, op.results)))

    return function if all(map(is_all_needed, function.body.walk())) else _Pruner(liveness).function(function)
