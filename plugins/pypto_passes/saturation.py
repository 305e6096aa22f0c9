"""Settles what a cast to an integer does when it states no `saturation_mode`. It is part of ExpandComposites."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pypto.findings import CHECK
from pypto.ops.casts import SATURATE_CASTS
from pypto.ops.function_attributes import DEFAULT_CASTS
from pypto.ops.standard.elementwise import cast
from pypto_core import DataType, Function, Op, Operand, Rewriter, Target


def _takes_the_default(op: Op) -> bool:
    if op.definition is not cast or "saturation_mode" in op.args or not op.result.is_tile:
        return False
    return op.result.dtype.is_integer and op.result.dtype is not DataType.FP4E2M1X2


class _Saturator(Rewriter):
    """Turns saturation on in each such cast."""

    def rewrite(self, op: Op) -> Sequence[Operand]:
        return self.keep(op.with_args(saturation_mode="on") if _takes_the_default(op) else op)


def with_saturation(function: Function, target: Target) -> Function:
    """The function with those casts saturating, if the user chose that; otherwise marked for the checker."""
    if target[SATURATE_CASTS]:
        return _Saturator().function(function)
    if not target[CHECK]:
        return function
    spans = tuple(dict.fromkeys(tuple(op.span) for op in function.body.walk() if op.span and _takes_the_default(op)))
    return attrs.evolve(function, attributes={**function.attributes, DEFAULT_CASTS: spans}) if spans else function
