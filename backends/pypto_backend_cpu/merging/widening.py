"""The kernel that works for several neighbours at once, or as it was written where the tensors do not allow that."""

from __future__ import annotations

from collections.abc import Sequence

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


def _condition(
    kernel: Function, given: dict[Value, Value], neighbours: Neighbours, columns: Columns, stride: int
) -> Operand:
    """A box that a wide tile would cut is an error for a narrow one, and tensors that overlap must keep their order."""
    numbers = neighbours.first, neighbours.first + (neighbours.in_a_row - 1) * neighbours.step
    reach = dict.fromkeys((access.tensor for access in columns.accesses if access.writes), 0)
    written = len(reach)
    reach |= {param: 0 for param in kernel.params if param.is_tensor and param not in reach}
    for tensor, tile, (slope, offset), _ in columns.accesses:
        if slope * numbers[0] + offset < 0:
            return False
        reach[tensor] = max(reach[tensor], slope * numbers[1] + offset + tile.shape[-1])
    tensors = tuple(given[tensor] for tensor in reach)
    return may_merge(tensors, tuple(reach.values()), written, given.get(neighbours.source), neighbours.first, stride)


def widened(kernel: Function, neighbours: Neighbours, columns: Columns, factor: int) -> Function:
    params = [param.fresh() for param in kernel.params]
    given, stride = dict(zip(kernel.params, params, strict=True)), factor * neighbours.step

    def for_all_or_none() -> Sequence[Operand]:
        own = given.get(neighbours.source) or prim.block_idx()
        group = scalars.apply("floordiv", scalars.apply("sub", own, neighbours.first), stride)
        first = scalars.apply("add", scalars.apply("mul", group, stride), neighbours.first)
        args = [first if old is neighbours.source else new for old, new in given.items()]
        widener = _Widener(neighbours, first, columns, factor)
        return control.branch(scalars.apply("eq", own, first), lambda: widener.splice(kernel.body, args)[:0])

    with Builder(kernel.span, isolated=True) as builder:
        condition = _condition(kernel, given, neighbours, columns, stride)
        control.branch(condition, for_all_or_none, lambda: Rewriter().splice(kernel.body, params)[:0])
    results = [given.get(result, result) if isinstance(result, Value) else result for result in kernel.body.results]
    return kernel.with_body(builder.block(params, results))
