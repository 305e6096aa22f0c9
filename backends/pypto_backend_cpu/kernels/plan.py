"""What the emitter has to know in advance about a kernel's tiles: how long, how much of them, and who needs them."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator
from typing import Any

from pypto_core import Block, Box, DataType, Op, Value, values_in

from .tiles import matching_axes

_ELEMENTWISE = frozenset({"op.map", "op.select", "op.convert", "op.move"})
_UPDATED_ARGUMENT = {"op.contract": "acc", "op.insert": "target", "op.scatter": "target", "op.move": "x"}
_WRITTEN_ARGUMENT = {"op.store": "tile", "op.accumulate": "tile", "op.insert": "source"}


def tiles_in(items: Iterable[Any]) -> frozenset[Value]:
    return frozenset(value for value in values_in(tuple(items)) if value.is_tile)


def within(inner: Box, outer: Box) -> bool:
    """Whether one box is sure to lie in another."""
    pairs = zip(inner, outer, strict=True)
    return all(a is b or (isinstance(a, int) and isinstance(b, int) and a <= b) for a, b in pairs)


def _has_lanes(op: Op) -> bool:
    """Whether a reduction runs in a generated loop."""
    return op.name == "op.reduce" and not op["fn"].startswith("arg")


def _source_axes(op: Op) -> list[int | None] | None:
    """For an op that only renumbers axes, the operand's axis behind each of the result's."""
    if op.name == "op.permute":
        return list(op["axes"])
    return matching_axes(op["x"].shape, op["shape"]) if op.name == "op.reshape" else None


def _keeps_order(op: Op) -> bool:
    """Whether the op's result can be computed element by element, in the order of its operands'."""
    if (axes := _source_axes(op)) is None:
        return op.name in _ELEMENTWISE
    long_axes = [axis for axis in axes if axis is not None and op["x"].shape[axis] > 1]
    return long_axes == sorted(long_axes)


class Plan:
    def __init__(self, body: Block) -> None:
        self.live_after: dict[Op, frozenset[Value]] = {}
        """The tiles that are still needed after an op."""
        self.live_around: dict[Op, frozenset[Value]] = {}
        """The tiles from before a loop or a branch that its regions must leave alone."""
        self.fused: set[Value] = set()
        """Elementwise results that are computed in the loops that use them."""
        self.kept_by: dict[Value, Op] = {}
        """Of those, the ones that a reduction stores as it goes, for later uses."""
        self.origins: dict[Value, list[Value]] = {}
        """The tiles whose memory a tile would best take over."""
        self._needed: dict[Value, Box] = {}
        self._users: dict[Value, list[Op | None]] = collections.defaultdict(list)  # None is a yield
        self._blocks: dict[Op, Block] = {}
        self._positions: dict[Value, int] = {}
        self._loops: dict[Value, frozenset[Op]] = {}
        self._survey(body)
        self._find_live(body, frozenset(), ())
        for op in reversed(self._blocks):
            if not op.regions and op.results and op.result.is_tile:
                self._find_needed(op.result)
                if _keeps_order(op):
                    self._decide_fusion(op)

    def needed(self, tile: Value) -> Box:
        """A box at the origin outside which nothing reads the tile."""
        return self._needed.get(tile, tile.shape)

    def covers(self, extent: Box, tile: Value) -> bool:
        """Whether nothing reads the tile outside this extent."""
        axes = zip(self.needed(tile), extent, tile.shape, strict=True)
        return all(within((need,), (count,)) or within((size,), (count,)) for need, count, size in axes)

    def _survey(self, block: Block) -> None:
        for op in block.ops:
            self._blocks[op] = block
            for tile in tiles_in(op.args.values()):
                self._users[tile].append(op)
            for region in op.regions:
                self._positions.update(dict.fromkeys(region.params, len(self._blocks)))
                self._survey(region)
            self._positions.update(dict.fromkeys(op.results, len(self._blocks) + bool(op.regions)))
            for place, result in enumerate(op.results):
                if result.is_tile:
                    self.origins[result] = values_in(tuple(self._origins_of(op, place)))
        for tile in tiles_in(block.results):
            self._users[tile].append(None)

    @staticmethod
    def _origins_of(op: Op, place: int) -> list[Any]:
        if op.name == "op.if":
            return [region.results[place] for region in op.regions]
        if op.regions:
            return [op["init_values"][place]]
        return [op[_UPDATED_ARGUMENT[op.name]]] if op.name in _UPDATED_ARGUMENT else []

    def _find_live(self, block: Block, afterwards: frozenset[Value], carries: tuple[Value, ...]) -> frozenset[Value]:
        """Returns what is live on entry."""
        live = afterwards | tiles_in(block.results)
        for op in reversed(block.ops):
            self.live_after[op] = live
            live = live.difference(op.results)
            if op.name == "op.cond":
                live |= tiles_in(carries)
            elif op.name == "op.if":
                self.live_around[op] = live
                live = live.union(*(self._find_live(region, live, ()) for region in op.regions))
            elif op.regions:
                live = self.live_around[op] = live | tiles_in(op.regions[0].captures())
                self._find_live(op.regions[0], live, op.regions[0].params)
            live |= tiles_in(op.args.values())
        return live

    def _boxes_read(self, user: Op | None, tile: Value) -> Iterator[Box]:
        if user is None:
            yield tile.shape
        elif user.name in _ELEMENTWISE:
            axes = zip(self.needed(user.result), tile.shape, user.result.shape, strict=True)
            yield tuple(need if own == size else own for need, own, size in axes)
        elif (sources := _source_axes(user)) is not None:
            needs = dict(zip(sources, self.needed(user.result), strict=True))
            yield tuple(needs.get(axis, 1) for axis in range(len(tile.shape)))
        elif _has_lanes(user):
            yield self.reduced_box(user)
        elif user.name == "op.contract":
            m, n, k = user["extent"]
            yield from (box for name, box in (("a", (m, k)), ("b", (k, n)), ("acc", tile.shape)) if user[name] is tile)
        elif user.name in _WRITTEN_ARGUMENT and user.args.get("target") is not tile:
            yield user["extent"]
        else:
            yield tile.shape

    def reduced_box(self, op: Op) -> Box:
        """What a reduction reads of its operand."""
        return tuple(op["count"] if axis == op["axis"] else need for axis, need in enumerate(self.needed(op.result)))

    def _find_needed(self, tile: Value) -> None:
        boxes = [box for user in self._users[tile] for box in self._boxes_read(user, tile)] or [tile.shape]

        def greatest(size: int, counts: tuple[Value | int, ...]) -> Value | int:
            if len(numbers := [count for count in counts if isinstance(count, int)]) == len(counts):
                return max(0, min(size, max(numbers)))
            first = counts[0]
            is_known = isinstance(first, Value) and self._positions.get(first, 0) < self._positions[tile]
            return first if is_known and all(count is first for count in counts) else size

        self._needed[tile] = tuple(map(greatest, tile.shape, zip(*boxes, strict=True)))

    def _can_fuse(self, op: Op, user: Op | None) -> bool:
        tile = op.result
        if user is None or self._blocks[user] is not self._blocks[op]:
            return False
        if _keeps_order(user):
            return math.prod(user.result.shape) == math.prod(tile.shape)
        return _has_lanes(user) or (user.name in _WRITTEN_ARGUMENT and user.args.get("target") is not tile)

    def _decide_fusion(self, op: Op) -> None:
        """`_loops` holds, for each result, the ops whose loops compute it."""
        tile, users = op.result, self._users[op.result]
        self._loops[tile] = frozenset({op})
        if not users or not self._can_fuse(op, first := users[0]):
            return
        assert first is not None
        if all(self._can_fuse(op, user) for user in users):
            loops = frozenset().union(
                *(self._loops[user.result] if _keeps_order(user) else {user} for user in users if user)
            )
            is_cheap = op.name == "op.convert" and tile.dtype is DataType.FP32 and op["x"].dtype is DataType.BF16
            if len(loops) == 1 or is_cheap:
                self.fused.add(tile)
                self._loops[tile] = loops
                return
        if _has_lanes(first) and within(self.needed(tile), self.reduced_box(first)):
            self.fused.add(tile)
            self.kept_by[tile] = first
            self._loops[tile] = frozenset({first})
