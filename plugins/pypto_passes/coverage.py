"""Whether some ops write all of a new tensor before they read any of it.

The ops are run on their integers alone, over a shadow of the tensor that notes which elements have been written.
What depends on data, or would take too long, counts as a read of everything and a write of nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import DYNAMIC, Aliases, Block, Error, Op, Primitive, Program, Target, Value, values_in

from .expand import expanded_block

_MOST_ELEMENTS = 1 << 27
_MOST_STEPS = 50_000
_VIEWS = (prim.subview, prim.view_axes, prim.view_shape, prim.retype, prim.extent_of)
_ARITHMETIC = (prim.scalar, prim.scalar_cast)


class _UnprovenError(Exception):
    """An element may be read before it is written."""


def is_filled(tensor: Value, ops: Sequence[Op], program: Program, target: Target) -> bool:
    """True only if it is certain. `ops` are those of orchestration that use the tensor, before any is expanded."""
    if DYNAMIC in tensor.shape or math.prod(tensor.shape) > _MOST_ELEMENTS:
        return False
    written = np.zeros(tensor.shape, bool)
    try:
        _Trial(program, target, written).run_function(Block((tensor,), tuple(ops)), [written])
    except (_UnprovenError, Error):  # the pass whose job it is reports a mistake
        return False
    return bool(written.all())


class _Trial:
    """One run. A value is a number, a view of the shadow, or None where it is neither or is not known."""

    def __init__(self, program: Program, target: Target, written: np.ndarray) -> None:
        self._program, self._target, self._written = program, target, written
        self._known: dict[Value, Any] = {}
        self._expanded: dict[Block, tuple[Block, Aliases]] = {}
        self._accesses: dict[Op, tuple[set[Value], set[Value]]] = {}
        self._blocks: dict[object, int] = {prim.block_idx: 0, prim.block_num: 1}
        self._steps = 0
        self._is_full = False

    def run_function(self, body: Block, args: Sequence[Any]) -> None:
        if body not in self._expanded:
            block = expanded_block(body, self._target)
            self._expanded[body] = block, Aliases(block)
        self._block(*self._expanded[body], args)

    def _value(self, arg: Any) -> Any:
        if isinstance(arg, tuple):
            items = tuple(map(self._value, arg))
            is_known = all(self._known.get(value) is not None for value in values_in(arg))
            return items if is_known else None
        return self._known.get(arg) if isinstance(arg, Value) else arg

    def _block(self, block: Block, aliases: Aliases, args: Sequence[Any]) -> None:
        self._known.update(zip(block.params, args, strict=True))
        self._steps += 1 + len(block.ops)
        if self._steps > _MOST_STEPS:
            raise _UnprovenError
        for op in block.ops:
            self._known.update(dict.fromkeys(op.results))
            if op.definition.ends_loop:
                raise _UnprovenError
            if op.definition in _ARITHMETIC or op.definition in _VIEWS:
                self._compute(op)
            elif op.definition in (prim.block_idx, prim.block_num):
                self._known[op.result] = self._blocks[op.definition]
            elif op.regions or op.definition is control.call:
                if any(self._may_touch(op, aliases)) and not self._follow(op, aliases):
                    self._assume_the_worst(op, aliases)
            elif (op.effects.reads or op.effects.writes) and not self._access(op):
                self._assume_the_worst(op, aliases)

    def _compute(self, op: Op) -> None:
        assert isinstance(op.definition, Primitive) and op.definition.meaning
        if all(self._known.get(value) is not None for value in op.operands):
            self._known[op.result] = op.definition.meaning(op, *map(self._value, op.args.values()))

    def _access(self, op: Op) -> bool:
        """Carry out a load or a store of a known box. Returns whether it was one."""
        if op.definition not in (prim.load, prim.store):
            return False
        view, offsets, extent = (self._value(op[name]) for name in ("tensor", "offsets", "extent"))
        if view is None or offsets is None or extent is None or min(*offsets, *extent) < 0:
            return False
        box = tuple(slice(start, start + count) for start, count in zip(offsets, extent, strict=True))
        if op.definition is prim.store:
            view[box] = True
        elif not view[box].all():
            raise _UnprovenError
        return True

    def _follow(self, op: Op, aliases: Aliases) -> bool:
        """Run an op's regions or its callee, if it is known how often they run. Returns whether it is."""
        if op.args.get("predicate"):
            return False
        if op.definition is control.for_:
            bounds = self._value((op["start"], op["stop"], op["step"]))
            if bounds is None or not bounds[2]:
                return False
            for index in range(*bounds):
                self._block(op.regions[0], aliases, [index, *[None] * len(op.carries)])
        elif op.definition is control.if_:
            if (condition := self._value(op["condition"])) is None:
                return False
            self._block(op.regions[0 if condition else 1], aliases, [])
        elif op.definition in (control.scope, control.cluster):
            self._block(op.regions[0], aliases, [])
        elif op.definition in (control.at, control.spmd, control.call):
            return self._launch(op, aliases)
        else:
            return False
        return True

    def _launch(self, op: Op, aliases: Aliases) -> bool:
        count = 1 if op.args.get("core_num") is None else self._value(op["core_num"])
        args = [self._value(arg) for arg in op.args.get("args", ())]
        # A callee would not know that a view at an unknown place is one of the shadow.
        is_lost = any(self._known.get(view) is None and self._is_shadowed(view, aliases) for view in op.tensors)
        if count is None or is_lost:
            return False
        outer = self._blocks
        for block in range(count):
            if op.args.get("core_num") is not None or op.definition is control.at:
                self._blocks = {prim.block_idx: block, prim.block_num: count}
            if op.definition is control.call:
                self.run_function(self._program.functions[op["callee"]].body, args)
            else:
                self._block(op.regions[0], aliases, [block] * len(op.regions[0].params))
        self._blocks = outer
        return True

    def _is_shadowed(self, tensor: Value, aliases: Aliases) -> bool:
        return any(self._known.get(root) is not None for root in aliases.roots(tensor))

    def _may_touch(self, op: Op, aliases: Aliases) -> tuple[bool, bool]:
        """Whether an op may read the shadowed tensor, and whether it may write it."""
        if op not in self._accesses:
            self._accesses[op] = aliases.accesses(Block(ops=(op,)).walk())
        read, written = (any(self._known.get(root) is not None for root in roots) for roots in self._accesses[op])
        return read, written

    def _assume_the_worst(self, op: Op, aliases: Aliases) -> None:
        may_read, _ = self._may_touch(op, aliases)
        if may_read and not self._is_full:
            self._is_full = bool(self._written.all())
            if not self._is_full:
                raise _UnprovenError
