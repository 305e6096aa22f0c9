"""On the chip a deferred wait returns at once, so whatever its task touched afterwards would not have waited."""

from __future__ import annotations

from pypto.ops.distributed.signals import defer_wait
from pypto_core import Block, Function, Op, ProgramError


def check_nothing_follows(kernel: Function) -> None:
    _check(kernel.body, None)


def _check(block: Block, waiting: Op | None) -> Op | None:
    """Returns a deferred wait that may have run by the end of the block."""
    for op in block.ops:
        if op.definition is defer_wait:
            waiting = waiting or op
        elif waiting and (op.effects.reads or op.effects.writes):
            raise ProgramError(
                "this touches memory after a deferred wait, which does not hold its own task back",
                op.span,
                related=[(waiting.span, "this is the wait")],
                fix="give the wait a task of its own, and name that in the deps= of this one",
            )
        inner = next(filter(None, [_check(region, waiting) for region in op.regions]), None)
        if inner and not waiting and op.is_loop:  # the next iteration comes after it too
            _check(op.regions[0], inner)
        waiting = waiting or inner
    return waiting
