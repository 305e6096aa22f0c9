"""Which ops and values are needed, by whom, and until when. Every pass and backend asks here."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence

from .forking import cached_property
from .nodes import Block, Op, Value, values_in


class Liveness:
    """The liveness of one function's body. Each answer is worked out when it is first asked for.

    A backend that ignores some operands says which it does read: `Liveness(body, reads=lambda op: ...)`.
    With `effects_count=False`, only what the body's results are computed from is needed.
    """

    def __init__(
        self, body: Block, *, reads: Callable[[Op], Sequence[Value]] | None = None, effects_count: bool = True
    ) -> None:
        self._effects_count = effects_count
        self._body = body
        self._reads = reads or (lambda op: op.operands)

    def is_needed(self, item: Op | Value) -> bool:
        """Whether a write, an ordered op or a result of the body depends on it.

        A carry that feeds only itself is not needed, and neither is a branch's result that nothing uses.
        """
        return item in self._needed

    def users(self, value: Value) -> Sequence[Op | None]:
        """The ops that take it, in program order and each once. None stands for a block that yields it."""
        return self._users.get(value, ())

    def tiles_after(self, op: Op) -> frozenset[Value]:
        """The tiles that may still be read when `op` has run, be it only in a later iteration."""
        return self._live_tiles.after[op]

    def tiles_across(self, op: Op) -> frozenset[Value]:
        """The tiles from before an op with regions that those regions must leave intact."""
        return self._live_tiles.across[op]

    @cached_property
    def _needed(self) -> set[Op | Value]:
        needs: dict[Op | Value, list[Op | Value]] = {}
        pending: list[Op | Value] = list(values_in(self._body.results))

        def index(block: Block, enclosing: Sequence[Op]) -> None:
            for op in block.ops:
                if self._effects_count and (op.effects.writes or op.effects.ordered):
                    pending.append(op)
                for result in op.results:
                    needs[result] = [op]
                if not op.regions:
                    needs[op] = [*enclosing, *self._reads(op)]
                elif op.definition.forwards_yields:
                    needs[op] = [*enclosing, *values_in(tuple(op.steering.values()))]
                    feeds = op.feeds
                    for result in op.results:
                        needs[result] += values_in(feeds[result])
                    for carry in op.carries:  # a carry stands or falls with its result
                        needs[carry.param] = [carry.result]
                else:
                    yielded = values_in(tuple(region.results for region in op.regions))
                    needs[op] = [*enclosing, *self._reads(op), *yielded]
                for region in op.regions:
                    index(region, [op])

        index(self._body, [])
        needed: set[Op | Value] = set()
        while pending:
            item = pending.pop()
            if item not in needed:
                needed.add(item)
                pending += needs.get(item, ())
        return needed

    @cached_property
    def _users(self) -> dict[Value, list[Op | None]]:
        users: dict[Value, list[Op | None]] = collections.defaultdict(list)

        def index(block: Block) -> None:
            for op in block.ops:
                for value in dict.fromkeys(self._reads(op)):
                    users[value].append(op)
                for region in op.regions:
                    index(region)
            for value in dict.fromkeys(values_in(block.results)):
                users[value].append(None)

        index(self._body)
        return dict(users)

    @cached_property
    def _live_tiles(self) -> _LiveTiles:
        return _LiveTiles(self._body, self._reads)


def _tiles(values: Iterable[Value]) -> frozenset[Value]:
    return frozenset(value for value in values if value.is_tile)


class _LiveTiles:
    """A backward walk. Only tiles are followed: they alone take memory, and few are live at once."""

    def __init__(self, body: Block, reads: Callable[[Op], Sequence[Value]]) -> None:
        self.after: dict[Op, frozenset[Value]] = {}
        self.across: dict[Op, frozenset[Value]] = {}
        self._reads = reads
        self._live_on_entry(body, frozenset(), frozenset())

    def _live_on_entry(self, block: Block, afterwards: frozenset[Value], carried: frozenset[Value]) -> frozenset[Value]:
        live = afterwards | _tiles(values_in(block.results))
        for op in reversed(block.ops):
            self.after[op] = live
            if not live.isdisjoint(op.results):
                live = live.difference(op.results)
            if op.definition.ends_loop:  # the carries become the loop's results
                live |= carried
            elif op.regions:
                live = self._live_before_regions(op, live)
            if read := _tiles(self._reads(op)):
                live |= read
        return live

    def _live_before_regions(self, op: Op, live: frozenset[Value]) -> frozenset[Value]:
        if op.definition.runs_once:
            self.across[op] = live
            return live.union(*(self._live_on_entry(region, live, frozenset()) for region in op.regions))
        # A region that may run again needs all that it captures, to its very end.
        self.across[op] = live.union(*(_tiles(region.captures()) for region in op.regions))
        for region in op.regions:
            self._live_on_entry(region, self.across[op], _tiles(carry.param for carry in op.carries))
        return self.across[op]
