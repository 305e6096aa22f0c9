"""Unrolls a short loop that folds loaded tiles into one, as a stencil's or a convolution's does.

Each turn is a pass over the carried tile. Unrolled, the turns are elementwise ops like any, and fuse into one pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set

from pypto.ops import primitives as prim
from pypto_core import Function, Op, Operand, Program, Rewriter

from .merging.columns import ELEMENTWISE
from .merging.neighbours import indices_of
from .spelling import width

_MOST_OPS, _MOST_TILE_OPS = 200, 64
"""After unrolling. The C compiler's time grows with them."""
_MOST_LOADS = 18
"""Their addresses and strides compete for the registers."""
_LEAST_BYTES = 1 << 20
"""Of a tensor that the loop reads. With less, the kernel is over too soon to repay the longer code."""
_STAYS_IN_THE_PASS = (*ELEMENTWISE, prim.load, prim.scalar, prim.scalar_cast, prim.get)


def _unrolled_ops(loop: Op) -> list[Op] | None:
    """The ops that stand for it, each as often as it runs. None if they are too many, or would not fuse."""
    indices = indices_of(loop)
    if not indices or len(indices) > _MOST_LOADS or not any(result.is_tile for result in loop.results):
        return None
    turn: list[Op] = []
    for op in loop.regions[0].ops:
        ops = [op] if op.definition in _STAYS_IN_THE_PASS else _unrolled_ops(op)
        if ops is None:
            return None
        turn += ops
    unrolled = turn * len(indices)
    loads = sum(op.definition is prim.load for op in unrolled)
    tile_ops = sum(op.result.is_tile for op in unrolled)
    return unrolled if loads <= _MOST_LOADS and tile_ops <= _MOST_TILE_OPS and len(unrolled) <= _MOST_OPS else None


def _reads_much(ops: Sequence[Op]) -> bool:
    tensors = (op["tensor"] for op in ops if op.definition is prim.load)
    return any(abs(math.prod(tensor.shape)) * width(tensor.dtype) >= _LEAST_BYTES for tensor in tensors)


def _loops_to_unroll(kernel: Function) -> set[Op]:
    found: set[Op] = set()
    for loop in kernel.body.walk():
        if loop.is_loop and _reads_much(_unrolled_ops(loop) or ()):
            found.update(op for op in (loop, *loop.regions[0].walk()) if op.is_loop)
    return found


class _Unroller(Rewriter):
    """Rewrites one kernel."""

    def __init__(self, loops: Set[Op]) -> None:
        super().__init__()
        self._loops = loops

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if self.original(op) not in self._loops:
            return self.keep(op)
        carried: Sequence[Operand] = op.initial_values
        for index in range(op["start"], op["stop"], op["step"]):
            carried = self.splice(op.regions[0], [index, *carried])
        return carried


def with_short_loops_unrolled(program: Program) -> Program:
    def rewritten(function: Function) -> Function:
        loops = _loops_to_unroll(function) if function.func_type.is_kernel else None
        return _Unroller(loops).function(function) if loops else function

    return program.with_functions([rewritten(function) for function in program.functions.values()])
