"""Keeps for the checker what the expansion of a hint or a barrier drops. It is part of ExpandComposites."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.findings import CHECK
from pypto.ops import marks
from pypto.ops.standard import hints, system
from pypto_core import Function, Op, Operand, Rewriter, Target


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
    needs_marks = any(op.definition in (hints.cacheinvalid, system.syncall) for op in function.body.walk())
    return _Marker().function(function) if needs_marks else function
