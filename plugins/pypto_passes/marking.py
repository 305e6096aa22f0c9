"""Keeps for the checker what the expansion of some ops drops. It is part of ExpandComposites."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pypto.findings import CHECK
from pypto.ops import marks
from pypto.ops.chips import CHIPS
from pypto.ops.function_attributes import OWN_INSTRUCTIONS
from pypto.ops.standard import hints, system
from pypto_core import Function, Op, Operand, Rewriter, Target

_OWN_INSTRUCTIONS = {"a5": ("random", "tile.random", "matmul_mx", "matmul_mx_acc", "matmul_mx_bias")}
"""By instruction set."""


class _Marker(Rewriter):
    """Puts a mark before each such op."""

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is hints.cacheinvalid:
            tensor = op["tensor"]
            marks.mark_flush(tensor, op["offsets"] or (0,) * len(tensor.shape if tensor else ()))
        elif op.definition is system.syncall and op["core_type"] != "mix":
            marks.mark_one_sided_barrier()
        return self.keep(op)


def with_marks(function: Function, target: Target) -> Function:
    if not (target[CHECK] and function.func_type.is_kernel):
        return function
    ops, own = list(function.body.walk()), _OWN_INSTRUCTIONS.get(CHIPS[target.chip].instruction_set, ())
    if spans := tuple(tuple(op.span) for op in ops if op.span and op.name in own):
        function = attrs.evolve(function, attributes={**function.attributes, OWN_INSTRUCTIONS: spans})
    needs_marks = any(op.definition in (hints.cacheinvalid, system.syncall) for op in ops)
    return _Marker().function(function) if needs_marks else function
