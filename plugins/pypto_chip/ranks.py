"""What a kernel's ops tell of its dealings with other ranks."""

from __future__ import annotations

from pypto.ops import primitives as prim
from pypto_core import Aliases, Block, Function, Op, ProgramError, Value

_NOTIFIES = (prim.signal_set, prim.signal_add)
_SENDS = (*_NOTIFIES, prim.peer_store, prim.peer_accumulate)
_NEED_A_CONTEXT = (*_SENDS, prim.peer_load, prim.rank_in, prim.rank_count)


def notifies(kernel: Function) -> bool:
    return any(op.definition in _NOTIFIES for op in kernel.body.walk())


def deals_with_others(kernel: Function) -> bool:
    """Whether it signals, waits or writes to a peer, so that its program runs beside other ranks."""
    return any(op.definition in (*_SENDS, prim.signal_wait) for op in kernel.body.walk())


def windows_in(kernel: Function) -> dict[Value, Op]:
    """The tensors whose context it needs, by their roots, each with the first op that does."""
    ops = [op for op in kernel.body.walk() if op.definition in _NEED_A_CONTEXT]
    found: dict[Value, Op] = {}
    if ops:
        aliases = Aliases(kernel.body)
        for op in ops:
            for root in aliases.roots(op.tensors[0]):
                found.setdefault(root, op)
    return found


def _is_deferred(op: Op) -> bool:
    return op.definition is prim.signal_wait and op["deferred"]


def check_deferred_waits(block: Block, earlier: Op | None = None) -> None:
    """On the chip a deferred wait returns at once, so nothing that needs it may follow in its kernel."""
    for op in block.ops:
        deferred = next(filter(_is_deferred, Block(ops=(op,)).walk()), None)
        for region in op.regions:
            check_deferred_waits(region, earlier or (deferred if op.is_loop else None))
        if earlier and not deferred and not op.regions and (op.effects.reads or op.effects.writes):
            raise ProgramError(
                "this touches memory after a deferred wait, and on the chip it would run before that has passed",
                op.span,
                related=[(earlier.span, "this is the wait")],
                fix="move it to a task that has this one in deps=, or use pld.system.wait",
            )
        earlier = earlier or deferred
