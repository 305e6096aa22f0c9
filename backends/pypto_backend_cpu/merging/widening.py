"""The kernel or loop that works for several neighbours at once, or as written where the tensors do not allow that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.kinds import Scalar, Tensor
from pypto_core import (
    Block,
    Builder,
    DataType,
    Function,
    Op,
    Operand,
    Rewriter,
    ScalarType,
    Value,
    current_builder,
    primitive,
)

from .columns import Columns
from .neighbours import Neighbours


@primitive()
def may_merge(
    tensors: tuple[Tensor, ...], columns: tuple[int, ...], written: int, number: Scalar | None, leaders: tuple[int, ...]
) -> Value:
    """Whether each tensor has so many columns, and none of the first `written` shares a byte with another.

    If so, and the neighbours are tasks, those are idle whose `number` `range(*leaders)` steps over.
    """
    return Value(ScalarType(DataType.BOOL))


class Merge(NamedTuple):
    """So many neighbours become one."""

    neighbours: Neighbours
    columns: Columns
    factor: int

    @property
    def leaders(self) -> range:
        """The number of the first of each group. Neighbours from its stop on are left over, and stay as written."""
        alike = self.neighbours.alike
        stride = self.factor * alike.step
        return range(alike.start, alike.start + len(alike) // self.factor * stride, stride)


class _Knowing(Rewriter):
    """Leaves out the ops whose results are known."""

    def __init__(self, known: Mapping[Operand, Operand]) -> None:
        super().__init__()
        self._known = known

    def is_known(self, op: Op) -> bool:
        return len(op.results) == 1 and op.result in self._known

    def rewrite(self, op: Op) -> Sequence[Operand]:
        return [self._known[op.result]] if self.is_known(op) else self.keep(op)


class _Widener(_Knowing):
    """The first neighbour of a group stands for all."""

    def __init__(self, merge: Merge, known: Mapping[Operand, Operand]) -> None:
        super().__init__(known)
        self._tiles, self._factor = merge.columns.tiles, merge.factor

    def _grown(self, sizes: Sequence[int], axis: int = -1) -> tuple[int, ...]:
        grown = list(sizes)
        grown[axis] *= self._factor
        return tuple(grown)

    def _fresh(self, value: Value) -> Value:
        if value not in self._tiles:
            return value.fresh()
        return Value(attrs.evolve(value.type, shape=self._grown(value.shape)), value.name)

    def block(self, block: Block) -> Block:
        params = list(map(self._fresh, block.params))
        with Builder() as builder:
            results = self.splice(block, params)
        return builder.block(params, results)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if self.is_known(op):
            return super().rewrite(op)
        args, original = dict(op.args), self.original(op)
        if not op.regions and not self._tiles.isdisjoint((*original.operands, *original.results)):
            axis = 1 if op.definition is prim.contract else -1
            args.update({name: self._grown(args[name], axis) for name in ("shape", "extent") if name in args})
        results, regions = tuple(map(self._fresh, op.results)), tuple(map(self.block, op.regions))
        current_builder().emit(Op(op.definition, args, results, regions, op.span, op.effects))
        return results


def _may_merge(merge: Merge, tensors: Iterable[Value], now: Mapping[Value, Any], number: Value | None) -> Value:
    """A box that a wide tile would cut is an error for a narrow one, and tensors that overlap must keep their order."""
    accesses, leaders = merge.columns.accesses, merge.leaders
    reach = dict.fromkeys((access.tensor for access in accesses if access.writes), 0)
    written = len(reach)
    reach |= {tensor: 0 for tensor in tensors if tensor not in reach}
    for access in accesses:
        reach[access.tensor] = max(reach[access.tensor], access.column.at(leaders.stop))
    bounds = leaders.start, leaders.stop, leaders.step
    condition: Value = may_merge(tuple(now[tensor] for tensor in reach), tuple(reach.values()), written, number, bounds)
    return condition


def _renumbered(block: Operand, neighbours: Neighbours) -> Operand:
    """Blocks have no order, so they may trade their work. Then neighbours follow each other, and share out evenly."""
    if neighbours.apart == 1:
        return block
    place, row = (scalars.apply(fn, block, len(neighbours.row)) for fn in ("mod", "floordiv"))
    traded: Operand = scalars.apply("add", scalars.apply("mul", place, neighbours.apart), row)
    return traded


def widened(kernel: Function, merge: Merge) -> Function:
    neighbours, leaders = merge.neighbours, merge.leaders
    params = [param.fresh() for param in kernel.params]
    given = dict(zip(kernel.params, params, strict=True))

    def for_all_or_none() -> Sequence[Operand]:
        # The leader is `own`, but the footprint follows this form more closely.
        group = scalars.apply("floordiv", scalars.apply("sub", number, leaders.start), leaders.step)
        first = scalars.apply("add", scalars.apply("mul", group, leaders.step), leaders.start)
        known = {**merge.columns.steady, neighbours.source: first if number is own else _renumbered(own, neighbours)}
        widener, args = _Widener(merge, known), [known.get(old, new) for old, new in given.items()]
        return control.branch(scalars.apply("eq", number, first), lambda: widener.splice(kernel.body, args)[:0])

    def as_written() -> Sequence[Operand]:
        return _Knowing({neighbours.source: _renumbered(own, neighbours)}).splice(kernel.body, params)[:0]

    with Builder(kernel.span, isolated=True) as builder:
        tensors = [param for param in kernel.params if param.is_tensor]
        is_merged = _may_merge(merge, tensors, given, given.get(neighbours.source))
        own = given.get(neighbours.source) or prim.block_idx()
        number = own if neighbours.number is neighbours.source else scalars.apply("mod", own, len(neighbours.row))
        if leaders.stop <= neighbours.row[-1]:
            is_merged = scalars.apply("and", is_merged, scalars.apply("lt", number, leaders.stop))
        control.branch(is_merged, for_all_or_none, as_written)
    results = [given.get(result, result) if isinstance(result, Value) else result for result in kernel.body.results]
    return kernel.with_body(builder.block(params, results))


class LoopWidener(Rewriter):
    """Rewrites a kernel, in which these loops take long steps as far as they may."""

    def __init__(self, merges: Mapping[Op, Merge]) -> None:
        super().__init__()
        self._merges = merges

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if not (merge := self._merges.get(self.original(op))):
            return self.keep(op)
        (body,), leaders = op.regions, merge.leaders
        widener = _Widener(merge, merge.columns.steady)
        widener.replacements = dict(self.replacements)
        tensors = [tensor for inner in body.walk() for tensor in inner.tensors]
        is_merged = scalars.cast(_may_merge(merge, tensors, self.replacements, None), DataType.INDEX)
        reached = scalars.apply("add", scalars.apply("mul", is_merged, leaders.stop - leaders.start), leaders.start)
        control.for_.emit({**op.args, "stop": reached, "step": leaders.step}, (), [widener.block(body)])
        return self.keep(op.with_args(start=reached))
