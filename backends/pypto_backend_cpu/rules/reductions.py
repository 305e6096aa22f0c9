"""Reductions."""

from __future__ import annotations

import math

from pypto.ops import primitives
from pypto_core import Box, DataType, Op, Value

from ..kernels.builder import KernelBuilder
from ..kernels.steps import Reduction
from ..kernels.tiles import Formula, Stored
from ..rule import Needed, OpRule
from ..spelling import listed

_COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
"""The reductions that run in a generated loop, each with the function of `map` that it repeats."""


def _identity(fn: str, dtype: DataType) -> int | float:
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return {"sum": 0, "prod": 1, "max": least, "min": greatest}[fn]


def keys_of(x: Value, kernel: KernelBuilder) -> tuple[Stored, str]:
    """A dense tile that is ordered as `x` is, in a dtype that the support library compares, and its `pt_keys`."""
    if x.dtype.is_float:
        dtype, kind = DataType.FP32, "PT_FLOAT_KEYS"
    elif x.dtype is DataType.UINT64:
        dtype, kind = DataType.UINT64, "PT_UNSIGNED_KEYS"
    else:
        dtype, kind = DataType.INT64, "PT_SIGNED_KEYS"
    return kernel.dense(x) if x.dtype is dtype else kernel.stored_as(x, dtype), kind


class Reduce(OpRule):
    """A vector loop, into which its operand is fused. `argmax` and `argmin` call the support library."""

    stores_loop_operand = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, self._combine(op, kernel) if op["fn"] in _COMBINERS else self._find_extreme(op, kernel))

    def _combine(self, op: Op, kernel: KernelBuilder) -> Stored:
        x, placement = op["x"], kernel.placement
        source, copy = kernel.for_loops(x), None
        if isinstance(source, Formula) and kernel.plan.stored_by.get(x) is op:
            others = kernel.liveness.tiles_after(op) - {x}
            copy = placement.place_for(x, placement.held_by(others), source)
        result = placement.place_for_result(op, source, copy or source)
        reduction = Reduction(_COMBINERS[op["fn"]], _identity(op["fn"], x.dtype), op["axis"], result)
        kernel.loop(source, x.shape, self._reduced_box(op, kernel.plan.needed), copy, reduction)
        if copy:
            kernel.tiles[x] = copy
        return result

    @staticmethod
    def _find_extreme(op: Op, kernel: KernelBuilder) -> Stored:
        shape, axis = op["x"].shape, op["axis"]
        keys, kind = keys_of(op["x"], kernel)
        result = kernel.placement.place_for_result(op, keys)
        (count,) = kernel.counts((op["count"],), (shape[axis],))
        sizes = [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), count]
        arguments = [f"(int *)({result.address})", keys.address, kind, *sizes, int(op["fn"] == "argmin")]
        kernel.call(f"pt_arg_extreme({listed(arguments)});", keys, result)
        return result

    @staticmethod
    def _reduced_box(op: Op, needed: Needed) -> Box:
        return tuple(op["count"] if axis == op["axis"] else count for axis, count in enumerate(needed(op.result)))

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        return [self._reduced_box(op, needed) if op["fn"] in _COMBINERS else tile.shape]

    def loop_operand(self, op: Op) -> Value | None:
        return op["x"] if op["fn"] in _COMBINERS else None


RULES = [
    Reduce(primitives.reduce),
]
