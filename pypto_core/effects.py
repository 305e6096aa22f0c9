"""Which memory a block reads and writes, seen through views and carried values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .nodes import Block, Effects, Op, Value, values_in


class Aliases:
    """For each tensor in a block, the parameters, captures and allocations whose memory it may share."""

    def __init__(self, block: Block) -> None:
        self._sources: dict[Value, list[Value]] = {}
        self._roots: dict[Value, frozenset[Value]] = {}
        self._made_here: set[Value] = set()
        for op in block.walk():
            made = [value for value in op.results if value.is_tensor]
            made += [value for region in op.regions for value in region.params if value.is_tensor]
            if not made:
                continue
            self._made_here.update(made)
            tensors = op.tensors
            if op.regions:
                yielded = [value for region in op.regions for value in values_in(region.results)]
                sources = tensors + [value for value in yielded if value.is_tensor]
            else:
                sources = [tensors[n] for n in op.effects.aliases]
            if sources:
                self._sources.update(dict.fromkeys(made, sources))
            for value, feeds in op.feeds.items():  # a loop or a branch keeps its tensors apart
                if value.is_tensor:
                    self._sources[value] = list(values_in(feeds))

    def roots(self, tensor: Value) -> frozenset[Value]:
        """The parameters, captures and allocations that a tensor may be, or be a view of."""
        if tensor not in self._roots:
            seen, pending = {tensor}, [tensor]
            found: set[Value] = set()
            while pending:
                value = pending.pop()
                if value in self._roots or value not in self._sources:
                    found |= self._roots.get(value, {value})
                else:
                    unseen = set(self._sources[value]) - seen
                    seen |= unseen
                    pending += unseen
            self._roots[tensor] = frozenset(found)
        return self._roots[tensor]

    def may_overlap(self, a: Value, b: Value, *, disjoint_params: bool = False) -> bool:
        """Whether two tensors may share memory. An allocation shares it only with its own views.

        Any two parameters may, unless the caller knows better: see `Pass.needs_disjoint_arguments`.
        """
        mine, theirs = self.roots(a), self.roots(b)
        both_from_outside = bool(mine - self._made_here) and bool(theirs - self._made_here)
        return bool(mine & theirs) or (both_from_outside and not disjoint_params)

    def accesses(self, ops: Iterable[Op]) -> tuple[set[Value], set[Value]]:
        """The roots that these ops read, and those that they write. Regions count only if their ops are given."""
        read: set[Value] = set()
        written: set[Value] = set()
        for op in ops:
            if op.effects.reads or op.effects.writes:
                tensors = op.tensors
                read.update(*(self.roots(tensors[n]) for n in op.effects.reads))
                written.update(*(self.roots(tensors[n]) for n in op.effects.writes))
        return read, written


def summarize(block: Block, tensors: Sequence[Value]) -> Effects:
    """What running the block does to these tensors, by their position."""
    ordered = any(op.effects.ordered for op in block.walk())
    if not tensors:
        return Effects(ordered=ordered)
    aliases = Aliases(block)
    read, written = aliases.accesses(block.walk())
    made = [value for value in values_in(block.results) if value.is_tensor and value not in tensors]
    shared = {root for value in made for root in aliases.roots(value)}
    reads, writes, aliased = (
        frozenset(n for n, tensor in enumerate(tensors) if tensor in group) for group in (read, written, shared)
    )
    return Effects(reads, writes, aliased, ordered)


def has_side_effects(op: Op) -> bool:
    """Whether the op must run even if nothing uses its results."""
    if op.effects.writes or op.effects.ordered:
        return True
    return any(has_side_effects(inner) for region in op.regions for inner in region.ops)
