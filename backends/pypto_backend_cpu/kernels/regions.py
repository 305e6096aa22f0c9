"""The values that a kernel's loops carry and its branches yield. Each tile has one buffer throughout."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pypto_core import Block, Op, Operand, Value

from .steps import TileStep
from .tiles import Stored, Tile, buffers_of, can_overwrite, is_same_place

if TYPE_CHECKING:
    from .builder import KernelBuilder


class _Move(NamedTuple):
    """A tile on its way into the buffer of a result."""

    result: Value
    source: Tile


class RegionResults:
    """Keeps the results of ops with regions, from before the first region until after the last."""

    def __init__(self, kernel: KernelBuilder) -> None:
        self._kernel = kernel
        self._places: dict[Value, Stored] = {}

    def open(self, op: Op) -> None:
        kernel = self._kernel
        self._places.update(kernel.placement.places_for_region_results(op))
        initial_values = {carry.result: carry.initial for carry in op.carries}
        for result in op.results:
            if not result.is_tile:
                kernel.define(result, kernel.code.operand(initial_values[result]) if op.is_loop else "")
        self._move_at_once(initial_values)
        self._hold(op)

    def lower(self, op: Op, region: Block) -> None:
        kernel = self._kernel
        for carry in op.carries:
            if carry.result.is_tile:
                kernel.tiles[carry.param] = self._places[carry.result]
            else:
                kernel.code.names[carry.param] = kernel.code.names[carry.result]
        yields = dict(zip(op.results, region.results, strict=True))
        for result, tile in _tiles_among(yields).items():
            kernel.placement.prefer(tile, self._places[result].buffer)
        kernel.lower(region)
        self._move_at_once(yields)
        kernel.code.assign([(result, item) for result, item in yields.items() if not result.is_tile], kernel.c_type)

    def close(self, op: Op) -> None:
        self._kernel.tiles.update({result: self._places[result] for result in op.results if result.is_tile})
        self._hold(op)

    def _hold(self, op: Op) -> None:
        places = [self._places[result] for result in op.results if result.is_tile]
        self._kernel.code.add(TileStep(uses=buffers_of(places)))

    def _move_at_once(self, sources: dict[Value, Operand]) -> None:
        """Bring tiles into their results' buffers, in an order in which none is overwritten before it is read."""
        kernel = self._kernel
        moves = [_Move(result, kernel.tiles[source]) for result, source in _tiles_among(sources).items()]
        pending = [move for move in moves if not is_same_place(move.source, self._places[move.result])]
        while pending:
            ready = next((move for move in pending if self._is_ready(move, pending)), None)
            move = ready or pending[0]
            pending.remove(move)
            shape = move.result.shape
            if ready:
                kernel.write(move.source, shape, shape, self._places[move.result])
            else:  # a cycle, which a copy breaks
                saved = kernel.placement.new_tile(shape, move.result.dtype)
                kernel.write(move.source, shape, shape, saved)
                pending.append(_Move(move.result, saved))

    def _is_ready(self, move: _Move, pending: list[_Move]) -> bool:
        target = self._places[move.result]
        is_read_later = any(target.buffer in other.source.buffers for other in pending if other is not move)
        return not is_read_later and can_overwrite(move.source, target)


def _tiles_among(sources: dict[Value, Operand]) -> dict[Value, Value]:
    return {result: source for result, source in sources.items() if isinstance(source, Value) and source.is_tile}
