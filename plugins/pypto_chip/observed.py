"""How much of each tile can reach a result of its kernel. The rest need not be cleared, nor computed.

This goes backward from the stores. An op that is not listed here observes all of its operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pypto.ops import primitives as prim
from pypto.ops.standard.elementwise import precise_map
from pypto_core import Block, Liveness, Op, OpDef, Operand, Value, values_in
from pypto_machine.scalars import Expr, facts

from .symbols import Symbols, is_at_most

Bounds = frozenset[Expr]
"""Along one axis, no more is observed than the greatest of these."""
Extent = tuple[Bounds, ...]
"""From a tile's origin."""
_Observations = Iterable[tuple[Value, Extent]]


def _whole(tile: Value) -> Extent:
    return tuple(frozenset({size}) for size in tile.shape)


def _most(bounds: Bounds, size: int) -> int:
    return int(min(max((facts(bound).high for bound in bounds), default=0), size))


class Observed:
    """For the tiles of one kernel."""

    def __init__(self, body: Block, liveness: Liveness, symbols: Symbols) -> None:
        self._symbols = symbols
        self._extents: dict[Value, Extent] = {}
        self._pending: list[Value] = []
        constructs = {value: op for op in body.walk() for value in op.feeds}
        for op in filter(liveness.is_needed, body.walk()):
            if not op.regions and not (op.definition in _FROM_RESULT and op.result.is_tile):
                self._note(self._by_itself(op))
        while self._pending:
            tile = self._pending.pop()
            extent, producer = self._extents[tile], tile.producer
            if construct := constructs.get(tile):
                self._note(self._handed_on(construct, tile, extent))
            elif producer and producer.definition in _FROM_RESULT:
                self._note(_FROM_RESULT[producer.definition](self, producer, extent))

    def rows(self, tile: Value) -> int:
        """How many of its first rows are observed, at most."""
        return _most(self._extent(tile)[0], tile.shape[0])

    def is_within(self, tile: Value, extent: Sequence[Operand]) -> bool:
        """Whether nothing outside that extent is observed."""
        return all(
            is_at_most(size, limit) or all(is_at_most(bound, limit) for bound in bounds)
            for bounds, size, limit in zip(self._extent(tile), tile.shape, map(self._symbols.of, extent), strict=True)
        )

    def _extent(self, tile: Value) -> Extent:
        return self._extents.get(tile) or _whole(tile)

    def _bounds(self, count: Operand) -> Bounds:
        return frozenset(self._symbols.upper_bounds(count))

    def _note(self, observations: _Observations) -> None:
        for tile, extent in observations:
            old = self._extents.get(tile)
            new = tuple(map(frozenset.union, old, extent)) if old else extent
            if tile.is_tile and new != old:
                self._extents[tile] = new
                self._pending.append(tile)

    def _by_itself(self, op: Op) -> _Observations:
        if op.definition in (prim.store, prim.accumulate):
            return [(op["tile"], tuple(map(self._bounds, op["extent"])))]
        return [(operand, _whole(operand)) for operand in op.operands if operand.is_tile]

    def _handed_on(self, construct: Op, tile: Value, extent: Extent) -> _Observations:
        if construct.is_loop:
            extent = tuple(frozenset(self._symbols.outside_of(n, construct) for n in bounds) for bounds in extent)
        return [(source, extent) for source in values_in(construct.feeds[tile])]

    def _elementwise(self, op: Op, extent: Extent) -> _Observations:
        for tile in (operand for operand in op.operands if operand.is_tile):
            axes = zip(extent, _whole(tile), tile.shape, op.result.shape, strict=True)
            yield tile, tuple(bounds if size == wide else whole for bounds, whole, size, wide in axes)

    def _reduce(self, op: Op, extent: Extent) -> _Observations:
        axis = op["axis"]
        yield op["x"], (*extent[:axis], self._bounds(op["count"]), *extent[axis + 1 :])

    def _contract(self, op: Op, extent: Extent) -> _Observations:
        """The cube multiplies whole rows and columns, and so needs zeros in those that are observed and not valid."""
        (rows, cols), depth = extent, self._bounds(op["extent"][2])
        yield op["a"], (rows, depth)
        yield op["b"], (depth, cols)
        if op["acc"]:
            yield op["acc"], extent

    def _permute(self, op: Op, extent: Extent) -> _Observations:
        yield op["x"], tuple(extent[op["axes"].index(axis)] for axis in range(len(extent)))

    def _reshape(self, op: Op, extent: Extent) -> _Observations:
        x, shape = op["x"], op["shape"]
        if [n for n in x.shape if n != 1] != [n for n in shape if n != 1]:
            yield x, _whole(x)
            return
        kept = iter([bounds for bounds, size in zip(extent, shape, strict=True) if size != 1])
        yield x, tuple(frozenset({1}) if size == 1 else next(kept) for size in x.shape)

    def _window(self, op: Op, extent: Extent) -> _Observations:
        x = op["x"]
        axes = zip(extent, op["offsets"], op["shape"], x.shape, strict=True)
        ends = [
            min(max(facts(self._symbols.of(start)).high, 0) + _most(bounds, n), size) for bounds, start, n, size in axes
        ]
        yield x, tuple(frozenset({int(end)}) for end in ends)

    def _insert(self, op: Op, extent: Extent) -> _Observations:
        yield op["target"], extent
        yield op["source"], tuple(map(self._bounds, op["extent"]))


_FROM_RESULT: dict[OpDef[..., Any], Callable[[Observed, Op, Extent], _Observations]] = {
    **dict.fromkeys(
        (prim.map_, precise_map, prim.convert, prim.select, prim.move, prim.broadcast), Observed._elementwise
    ),
    prim.reduce: Observed._reduce,
    prim.contract: Observed._contract,
    prim.permute: Observed._permute,
    prim.reshape: Observed._reshape,
    prim.window: Observed._window,
    prim.insert: Observed._insert,
}
"""What an op observes of its operands, given what is observed of its result."""
