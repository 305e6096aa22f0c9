"""The kernel or loop that works for several neighbours at once, or as written where the tensors do not allow that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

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
    tensors: tuple[Tensor, ...], columns: tuple[int, ...], written: int, number: Scalar | None, first: int, stride: int
) -> Value:
    """Whether each tensor has so many columns, and none of the first `written` shares a byte with another.

    If so, and the neighbours are tasks, only those work whose `number` is a multiple of `stride` past `first`.
    """
    return Value(ScalarType(DataType.BOOL))


class _Widener(Rewriter):
    """The first neighbour of a group stands for all."""

    def __init__(self, neighbours: Neighbours, first: Operand, columns: Columns, factor: int) -> None:
        super().__init__()
        self._source, self._first, self._tiles, self._factor = neighbours.source, first, columns.tiles, factor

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
        if self._source in op.results:
            return [self._first]
        args, original = dict(op.args), self.original(op)
        if not op.regions and not self._tiles.isdisjoint((*original.operands, *original.results)):
            axis = 1 if op.definition is prim.contract else -1
            args.update({name: self._grown(args[name], axis) for name in ("shape", "extent") if name in args})
        results, regions = tuple(map(self._fresh, op.results)), tuple(map(self.block, op.regions))
        current_builder().emit(Op(op.definition, args, results, regions, op.span, op.effects))
        return results


def _condition(tensors: Iterable[Value], neighbours: Neighbours, columns: Columns) -> tuple[dict[Value, int], int]:
    """How many columns each tensor must have, with the written ones first, and how many those are.

    A box that a wide tile would cut is an error for a narrow one, and tensors that overlap must keep their order.
    """
    last = neighbours.first + (neighbours.in_a_row - 1) * neighbours.step
    reach = dict.fromkeys((access.tensor for access in columns.accesses if access.writes), 0)
    written = len(reach)
    reach |= {tensor: 0 for tensor in tensors if tensor not in reach}
    for tensor, tile, (slope, offset), _ in columns.accesses:
        reach[tensor] = max(reach[tensor], slope * last + offset + tile.shape[-1])
    return reach, written


def _first_of_group(own: Operand, neighbours: Neighbours, stride: int) -> Operand:
    group = scalars.apply("floordiv", scalars.apply("sub", own, neighbours.first), stride)
    first: Operand = scalars.apply("add", scalars.apply("mul", group, stride), neighbours.first)
    return first


def _renumbered(block: Operand, neighbours: Neighbours) -> Operand:
    """Blocks have no order, so they may trade their work. Then neighbours follow each other, and share out evenly."""
    if neighbours.apart == 1:
        return block
    place, row = (scalars.apply(fn, block, neighbours.in_a_row) for fn in ("mod", "floordiv"))
    traded: Operand = scalars.apply("add", scalars.apply("mul", place, neighbours.apart), row)
    return traded


def widened(kernel: Function, neighbours: Neighbours, columns: Columns, factor: int) -> Function:
    params = [param.fresh() for param in kernel.params]
    given, stride = dict(zip(kernel.params, params, strict=True)), factor * neighbours.step

    def for_all_or_none() -> Sequence[Operand]:
        own = given.get(neighbours.source) or prim.block_idx()
        first = _first_of_group(own, neighbours, stride)
        args = [first if old is neighbours.source else new for old, new in given.items()]
        widener = _Widener(neighbours, _renumbered(first, neighbours), columns, factor)
        return control.branch(scalars.apply("eq", own, first), lambda: widener.splice(kernel.body, args)[:0])

    reach, written = _condition((param for param in kernel.params if param.is_tensor), neighbours, columns)
    with Builder(kernel.span, isolated=True) as builder:
        tensors, number = tuple(given[tensor] for tensor in reach), given.get(neighbours.source)
        condition = may_merge(tensors, tuple(reach.values()), written, number, neighbours.first, stride)
        control.branch(condition, for_all_or_none, lambda: Rewriter().splice(kernel.body, params)[:0])
    results = [given.get(result, result) if isinstance(result, Value) else result for result in kernel.body.results]
    return kernel.with_body(builder.block(params, results))


class Merge(NamedTuple):
    """How the turns of one loop are merged."""

    turns: Neighbours
    columns: Columns
    factor: int


class LoopWidener(Rewriter):
    """Rewrites a kernel, in which these loops take fewer and longer steps."""

    def __init__(self, merges: Mapping[Op, Merge]) -> None:
        super().__init__()
        self._merges = merges

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if self.original(op) not in self._merges:
            return self.keep(op)
        turns, columns, factor = self._merges[self.original(op)]
        (body,), stride = op.regions, factor * turns.step

        def in_long_steps() -> Sequence[Operand]:
            widener = _Widener(turns, turns.first, columns, factor)
            widener.replacements = dict(self.replacements)
            return control.for_.emit({**op.args, "step": stride}, (), [widener.block(body)]).results

        reach, written = _condition((tensor for inner in body.walk() for tensor in inner.tensors), turns, columns)
        condition = may_merge(self.substitute(tuple(reach)), tuple(reach.values()), written, None, turns.first, stride)
        return control.branch(condition, in_long_steps, lambda: self.keep(op))
