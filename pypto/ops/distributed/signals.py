"""Signals: INT32 cells in windows, which give the only order between the running kernels of different ranks."""

from __future__ import annotations

from pypto_core import OperandError

from .. import primitives as prim
from ..kinds import Index, Indices
from .catalog import distributed
from .kinds import Comparison, Notification, NotifyOp, WaitCmp, Window


@distributed("system.notify", signal="target")
def notify(target: Window, peer: Index, offsets: Indices, value: Index, *, op: Notification) -> None:
    """Add to one cell of a peer's copy, or set it. A wait that needs this sees all that the block wrote before."""
    (prim.signal_add if op is NotifyOp.AtomicAdd else prim.signal_set)(target, peer, offsets, value)


@distributed("system.wait")
def wait(signal: Window, offsets: Indices, expected: Index, *, cmp: Comparison) -> None:
    """Wait until one cell of the rank's own copy equals `expected`, or is at least that. The cell stays as it is."""
    prim.signal_wait(signal, offsets, expected, "eq" if cmp is WaitCmp.Eq else "ge")


@distributed("system.defer_wait")
def defer_wait(signal: Window, offsets: Indices, expected: Index, *, cmp: Comparison) -> None:
    """Let the task end only when a cell is at least `expected`, without sign. On the chip it holds no core meanwhile.

    The task may touch no memory after it.
    """
    if cmp is not WaitCmp.Ge:
        raise OperandError("a deferred wait cannot wait for equality", fix="pass cmp=pld.WaitCmp.Ge")
    prim.signal_wait(signal, offsets, expected, "ge", deferred=True)
