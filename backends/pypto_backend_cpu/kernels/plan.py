"""Decides, before a kernel is lowered, how much of each tile is needed and which ops are fused."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from pypto_core import Block, Box, Liveness, Op, Value, values_in

from ..rule import RuleBook


class Plan(NamedTuple):
    """What has been decided about a kernel's tiles."""

    needed_boxes: Mapping[Value, Box]
    fused: Set[Value]
    """Elementwise results that are computed in the loops that use them."""
    stored_by: Mapping[Value, Op]
    """Of those, the ones that later ops need too, each with the op whose loop stores it as it goes."""
    origins: Mapping[Value, Sequence[Value]]
    """The tiles whose buffer a tile would best take over."""

    def needed(self, tile: Value) -> Box:
        """A box at the origin outside which nothing reads the tile."""
        return self.needed_boxes.get(tile, tile.shape)

    def covers(self, extent: Box, tile: Value) -> bool:
        """Whether nothing reads the tile outside this extent."""
        axes = zip(self.needed(tile), extent, tile.shape, strict=True)
        return all(_at_most(need, count) or _at_most(size, count) for need, count, size in axes)


def plan_kernel(body: Block, rules: RuleBook, liveness: Liveness) -> Plan:
    return _Planner(rules, liveness).plan(body)


def _at_most(a: Value | int, b: Value | int) -> bool:
    """Whether it is sure that a <= b."""
    return a is b or (isinstance(a, int) and isinstance(b, int) and a <= b)


def _within(inner: Box, outer: Box) -> bool:
    return all(_at_most(a, b) for a, b in zip(inner, outer, strict=True))


class _Planner:
    """Walks backwards, so that all is known of a tile's users when it comes to the tile."""

    def __init__(self, rules: RuleBook, liveness: Liveness) -> None:
        self._rules = rules
        self._liveness = liveness
        self._needed: dict[Value, Box] = {}
        self._fused: set[Value] = set()
        self._stored_by: dict[Value, Op] = {}
        self._origins: dict[Value, list[Value]] = {}
        self._plan = Plan(self._needed, self._fused, self._stored_by, self._origins)
        self._block_of: dict[Op, Block] = {}
        self._defined_at: dict[Value, int] = {}
        self._loop_owners: dict[Value, frozenset[Op]] = {}
        """For each elementwise result, the ops whose loops compute it."""

    def plan(self, body: Block) -> Plan:
        self._survey(body)
        for op in reversed(self._block_of):
            if op.regions:
                continue
            for result in op.results:
                if result.is_tile:
                    self._needed[result] = self._box_needed_of(result)
            if self._rules.of(op).keeps_order(op):
                self._loop_owners[op.result] = self._decide_fusion(op)
        return self._plan

    def _survey(self, block: Block) -> None:
        for op in block.ops:
            self._block_of[op] = block
            self._find_origins(op)
            for region in op.regions:
                self._define(region.params)
                self._survey(region)
            self._define(op.results)

    def _define(self, values: Sequence[Value]) -> None:
        self._defined_at.update(dict.fromkeys(values, len(self._defined_at) + 1))

    def _find_origins(self, op: Op) -> None:
        if op.is_loop:
            self._origins.update({carry.result: values_in(carry.initial) for carry in op.carries})
        elif op.regions:
            self._origins.update({result: values_in(yielded) for result, yielded in op.feeds.items()})
        elif updated := self._rules.of(op).updated_tile(op):
            self._origins[op.result] = [updated]

    # What is needed

    def _boxes_read(self, user: Op | None, tile: Value) -> list[Box]:
        if user is None:
            return [tile.shape]
        return list(self._rules.of(user).boxes_read(user, tile, self._plan.needed))

    def _box_needed_of(self, tile: Value) -> Box:
        boxes = [box for user in self._liveness.users(tile) for box in self._boxes_read(user, tile)]
        if not boxes:
            return tile.shape
        return tuple(self._greatest([box[axis] for box in boxes], size, tile) for axis, size in enumerate(tile.shape))

    def _greatest(self, counts: Sequence[Value | int], size: int, tile: Value) -> Value | int:
        """A bound for some counts along an axis of this size, which is known where the tile is made."""
        constants = [count for count in counts if isinstance(count, int)]
        if len(constants) == len(counts):
            return max(0, min(size, max(constants)))
        first = counts[0]
        is_known = isinstance(first, Value) and self._defined_at.get(first, 0) < self._defined_at[tile]
        return first if is_known and all(count is first for count in counts) else size

    # Fusion

    def _loops_for(self, op: Op, user: Op | None) -> frozenset[Op]:
        """The ops whose loops would compute the op's result for one user. None do, if it cannot be fused there."""
        if user is None or self._block_of[user] is not self._block_of[op]:
            return frozenset()
        rule = self._rules.of(user)
        if rule.keeps_order(user):
            is_broadcast = math.prod(user.result.shape) != math.prod(op.result.shape)
            return frozenset() if is_broadcast else self._loop_owners[user.result]
        return frozenset({user}) if rule.loop_operand(user) is op.result else frozenset()

    def _decide_fusion(self, op: Op) -> frozenset[Op]:
        """Returns the ops whose loops compute its result."""
        tile = op.result
        users = self._liveness.users(tile)
        loops_by_user = [self._loops_for(op, user) for user in users]
        if users and all(loops_by_user):
            loops = frozenset().union(*loops_by_user)
            if len(loops) == 1 or self._rules.of(op).is_cheap(op):
                self._fused.add(tile)
                return loops
        first = users[0] if users else None
        if first and loops_by_user[0] and self._can_store(first, tile):
            self._fused.add(tile)
            self._stored_by[tile] = first
            return frozenset({first})
        return frozenset({op})

    def _can_store(self, user: Op, tile: Value) -> bool:
        """Whether this user's loop goes over all that is needed of the tile, and can store it on the way."""
        if not self._rules.of(user).stores_loop_operand:
            return False
        return any(_within(self._needed[tile], box) for box in self._boxes_read(user, tile))
