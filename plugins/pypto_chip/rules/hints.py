"""The rules for the ops that change no value: fences, cache maintenance and pipe barriers."""

from __future__ import annotations

import functools

from pypto.ops.standard import hints
from pypto_core import Op, OperandError, warn
from pypto_machine.code import PipeBarrier

from ..lowering import Lowering
from ..selection import Direct


def _pipe_barrier(pipe: str, kernel: Lowering, op: Op) -> None:
    if pipe not in kernel.out.chip.in_order_pipes:
        kernel.out.fragment.append(PipeBarrier(pipe))


def _fence(kernel: Lowering, op: Op) -> None:
    kernel.out.fragment.append(PipeBarrier("ALL"))
    kernel.out.emit("fence", None)


def _cacheinvalid(kernel: Lowering, op: Op) -> None:
    """Of a box, it is only the cache line where that starts."""
    tensor = op["tensor"]
    if tensor is None:
        kernel.out.emit("invalidate", None)
        return
    offsets = kernel.scalar(op["offsets"] or (0,) * len(tensor.shape))
    if len(offsets) != len(tensor.shape):
        cause = f"pl.system.cacheinvalid has {len(offsets)} offsets for a tensor of {len(tensor.shape)} axes"
        raise OperandError(cause, fix="give one for each axis")
    kernel.out.emit("invalidate", None, kernel.view(tensor).element(offsets))


def _own_flag(kernel: Lowering, op: Op) -> None:
    warn(f"pl.{op.name} has no effect: the compiler places the flags between pipes itself", op.span)


RULES = [
    Direct(hints.bar_v, functools.partial(_pipe_barrier, "V")),
    Direct(hints.bar_m, functools.partial(_pipe_barrier, "M")),
    Direct(hints.bar_all, functools.partial(_pipe_barrier, "ALL")),
    Direct(hints.fence, _fence),
    Direct(hints.cacheinvalid, _cacheinvalid),
    Direct(hints.sync_src, _own_flag),
    Direct(hints.sync_dst, _own_flag),
    Direct(hints.start_prefetch, lambda kernel, op: warn("pl.prefetch has no effect on the chip", op.span)),
    Direct(hints.unused_hint, lambda kernel, op: warn(f"{op['hint']} has no effect on the chip", op.span)),
]
