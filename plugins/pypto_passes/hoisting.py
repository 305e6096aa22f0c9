"""Running an op ahead of the branches and loops that it stands in, without failing where it would not have run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_core import ArrayType, Block, Op, Operand, Rewriter, TensorType, Value, values_in


class Guard(NamedTuple):
    """One condition for an op to run: an arm of an `if`, a `for` that is not empty, or a `cond` that holds."""

    op: Op
    arm: int = 0

    @property
    def operands(self) -> list[Value]:
        return values_in(tuple(self.op.steering.values()))


def guards_in(block: Block, outer: tuple[Guard, ...] = ()) -> Iterator[tuple[Op, tuple[Guard, ...]]]:
    """Each op at any depth, with the conditions under which it runs."""
    for op in block.ops:
        yield op, outer
        for arm, region in enumerate(op.regions):
            is_conditional = op.definition in (control.if_, control.for_)
            yield from guards_in(region, (*outer, Guard(op, arm)) if is_conditional else outer)
        if op.definition is control.cond:
            outer = (*outer, Guard(op))


def can_fail(op: Op) -> bool:
    """Whether an op that has no effects can stop the run."""
    if op.definition is prim.scalar:
        divisor = op["args"][-1]
        return SCALAR_FUNCTIONS[op["fn"]].divides and (isinstance(divisor, Value) or not divisor)
    harmless = (prim.scalar_cast, prim.extent_of, prim.fill, prim.subview, prim.view_axes, prim.view_dtype, prim.retype)
    return op.definition not in harmless


def _placeholder(value: Value) -> Operand:
    kind = value.type
    if isinstance(kind, TensorType):
        return prim.no_tensor(kind.shape, kind.dtype, kind.layout, kind.ragged)
    if value.is_tile:
        return prim.fill(0, value.shape, value.dtype, array=isinstance(kind, ArrayType))
    return scalars.cast(0, value.dtype)  # type: ignore[no-any-return]


class Hoister(Rewriter):
    """Copies ops out of their regions. One that can fail runs only under those of its guards that are known there."""

    def __init__(self, guards: Mapping[Op, Sequence[Guard]], is_known: Callable[[Value], bool]) -> None:
        super().__init__()
        self._guards, self._is_known = guards, is_known

    def block(self, block: Block) -> Block:
        """A region that is copied whole keeps its own guards."""
        copier = Rewriter()
        copier.replacements.update({value: self.substitute(value) for value in block.captures()})
        return copier.block(block)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if not can_fail(op):
            return self.keep(op)
        runs: Operand = True
        for guard in self._guards[self.original(op)]:
            if all(map(self._is_known, guard.operands)):
                holds = self._holds(guard)
                runs = holds if runs is True else scalars.apply("and", runs, holds)
        return control.branch(runs, lambda: self.keep(op), lambda: list(map(_placeholder, op.results)))

    def _holds(self, guard: Guard) -> Operand:
        args = {name: self.substitute(arg) for name, arg in guard.op.steering.items()}
        if guard.op.definition is not control.for_:
            return scalars.apply("eq" if guard.arm else "ne", args["condition"], 0)  # type: ignore[no-any-return]
        start, stop, step = args["start"], args["stop"], args["step"]
        rises = scalars.apply("and", scalars.apply("gt", step, 0), scalars.apply("lt", start, stop))
        falls = scalars.apply("and", scalars.apply("lt", step, 0), scalars.apply("gt", start, stop))
        return scalars.apply("or", rises, falls)  # type: ignore[no-any-return]
