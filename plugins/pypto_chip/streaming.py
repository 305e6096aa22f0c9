"""A product that is too large to hold, with what is computed from it, goes to its store in bands of rows.

A batched product goes one matrix at a time. The store becomes a loop, and each iteration computes its part anew.
What is then left unused is never lowered.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.kinds import Index, Indices
from pypto.ops.standard.elementwise import precise_map
from pypto_core import Aliases, Block, Builder, Function, Op, Operand, Rewriter, Value, values_in

from . import batches
from .parameters import Knowledge, changing_memories

HEIGHTS = (128, 64, 32, 16)
"""The heights of a band that are worth a try."""
_ELEMENTWISE = (prim.map_, precise_map, prim.select, prim.convert, prim.move)


def _is_bias(op: Op) -> bool:
    return op.definition is prim.map_ and op["fn"] == "add" and any(x.shape[:1] == (1,) for x in op.operands)


def _row_sources(op: Op) -> list[Value] | None:
    """The operands of which each row of the result needs only the same row. None if the op is not of that kind."""
    if op.definition in (prim.fill, prim.empty):
        return []
    if op.definition is prim.contract:
        return values_in((op["a"], op["acc"]))
    if op.definition in _ELEMENTWISE or (op.definition is prim.reduce and op["axis"] == 1):
        return [x for x in op.operands if x.is_tile and x.shape[0] == op.result.shape[0]]
    return None


class _Band(Rewriter):
    """Copies ops so that the tiles of `chain` have only some of their rows."""

    def __init__(self, chain: set[Value], top: Index, height: int) -> None:
        super().__init__()
        self._chain, self._top, self._height = chain, top, height
        self._bands: set[Value] = set()

    def _banded(self, like: Value) -> Value:
        if like not in self._chain:
            return like.fresh()
        band = Value(attrs.evolve(like.type, shape=(self._height, like.shape[1])), like.name)
        self._bands.add(band)
        return band

    def part(self, tile: Value) -> Value:
        return tile if tile in self._bands else prim.window(tile, (self._top, 0), (self._height, tile.shape[1]))

    def box(self, extent: Indices) -> Indices:
        return scalars.clamp(scalars.apply("sub", extent[0], self._top), self._height), *extent[1:]

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if self._chain.isdisjoint(op.results):
            return self.keep(op)
        if op.regions:
            return self._construct(op)
        parts = Rewriter()
        parts.replacements.update(
            {x: self.part(x) for x in map(self.substitute, _row_sources(self.original(op)) or ())}
        )
        args = {name: parts.substitute(arg) for name, arg in op.args.items()}
        if op.definition is prim.contract:
            args.update(b=op["b"], extent=self.box(op["extent"]))
        if "shape" in args:
            args["shape"] = self._height, op.result.shape[1]
        return op.definition.emit(args, [self._banded(op.result)]).results

    def _construct(self, op: Op) -> Sequence[Operand]:
        def handed_on(items: Sequence[Operand]) -> list[Operand]:
            pairs = zip(items, op.results, strict=False)
            return [self.part(x) if isinstance(x, Value) and result in self._chain else x for x, result in pairs]

        args, regions = (op.with_initial_values(handed_on(op.initial_values)) if op.is_loop else op).args, []
        for region in op.regions:
            params = list(map(self._banded, region.params))
            with Builder() as body:
                yielded = handed_on(self.splice(region, params))
            regions.append(body.block(params, yielded))
        return op.definition.emit(args, list(map(self._banded, op.results)), regions).results


class _Streamer(Rewriter):
    """Puts a loop over bands in the place of each store that can have one."""

    def __init__(self, kernel: Function, known: Sequence[Knowledge], height: int, takes: Callable[[Op], bool]) -> None:
        super().__init__()
        self._height, self._takes = height, takes
        self._blocks = {op: block for block in _blocks(kernel.body) for op in block.ops}
        self._handed_on = {value: op for op in kernel.body.walk() for value in op.feeds}
        self._aliases = Aliases(kernel.body)
        tensors = [param for param in kernel.params if param.is_tensor]
        self._memory = {tensor: knowledge.memory for tensor, knowledge in zip(tensors, known, strict=True)}
        self._written = changing_memories(kernel, known)
        self.has_streamed = False

    def _may_repeat(self, construct: Op) -> bool:
        """Whether it has no effect, and gives the same whenever it runs."""
        ops = list(Block(ops=(construct,)).walk())
        read, written = self._aliases.accesses(ops)
        has_effect = written or any(op.effects.ordered and op.definition is not prim.require for op in ops)
        return not has_effect and self._written.isdisjoint(map(self._memory.get, read))

    def _chain(self, store: Op) -> tuple[set[Value], list[Op]]:
        """The tiles that can be computed by rows on the way to a store, and the ops beside it that make them."""
        block = self._blocks[store]
        earlier = [op for op in block.ops[: block.ops.index(store)] if not op.regions or self._may_repeat(op)]
        holder = {inner: op for op in earlier for inner in Block(ops=(op,)).walk()}
        chain: dict[Value, Op] = {}
        pending = [store["tile"]]
        while pending:
            tile = pending.pop()
            op = self._handed_on.get(tile) or tile.producer
            if tile in chain or op is None or op not in holder:
                continue
            sources: list[Value] | None
            if op.regions:
                ends = [end for carry in op.carries if tile in carry[1::2] for end in carry[1::2]]
                sources = values_in((*op.feeds[tile], *ends))
            else:
                sources = _row_sources(op) if self._takes(op) else None
            if sources is not None:
                chain[tile] = op
                pending += sources
        makers = {holder[op] for op in chain.values()}
        inside = Block(ops=tuple(op for op in earlier if op in makers))
        has_product = any(op.definition is prim.contract for op in chain.values())
        return (set(chain), list(inside.ops)) if has_product and _stays_by_rows(inside, set(chain)) else (set(), [])

    def rewrite(self, op: Op) -> Sequence[Operand]:
        is_store = op.definition in (prim.store, prim.accumulate)
        store = self.original(op)
        if is_store and (loop := batches.loop_of(store["tile"])) and self._may_repeat(loop):
            self.has_streamed = True
            batches.store_by_matrices(op.with_args(extent=_clipped(op)), loop, self.replacements)
            return ()
        if not is_store or len(op["tile"].shape) != 2 or op["tile"].shape[0] <= self._height:
            return self.keep(op)
        chain, makers = self._chain(store)
        if not chain:
            return self.keep(op)

        def one_band(n: Value) -> list[Value]:
            top = scalars.apply("mul", n, self._height)
            band = _Band(chain, top, self._height)
            band.replacements.update(self.replacements)
            (tile,) = band.splice(Block((), tuple(makers), (store["tile"],)))
            offsets = scalars.apply("add", op["offsets"][0], top), op["offsets"][1]
            self.keep(op.with_args(tile=tile, offsets=offsets, extent=band.box(_clipped(op))))
            return []

        self.has_streamed = True
        return control.repeat(-(-op["tile"].shape[0] // self._height), (), one_band)


def _clipped(store: Op) -> Indices:
    """Its extent up to the tensor's edge, so that no part starts beyond. A store that starts outside still fails."""
    edges = (prim.extent_of(store["tensor"], axis) for axis in range(len(store["offsets"])))
    room = (scalars.apply("sub", edge, start) for edge, start in zip(edges, store["offsets"], strict=True))
    pairs = zip(store["extent"], room, strict=True)
    return tuple(scalars.apply("min", count, scalars.apply("max", left, 1)) for count, left in pairs)


def _blocks(block: Block) -> list[Block]:
    return [block, *(region for op in block.walk() for region in op.regions)]


def _stays_by_rows(block: Block, chain: set[Value]) -> bool:
    """Whether these ops use the tiles of the chain only to make others of it, row by row."""
    for op in block.walk():
        if op.regions:
            uses = [(value, source) for value, sources in op.feeds.items() for source in values_in(sources)]
            if any(source in chain and value not in chain for value, source in uses):
                return False
        elif not chain.isdisjoint(op.operands):
            is_right_operand = op.definition is prim.contract and op["b"] in chain
            if is_right_operand or chain.isdisjoint(op.results):
                return False
    return True


def streamed(kernel: Function, known: Sequence[Knowledge], height: int, *, any_op: bool) -> Function | None:
    """None if it has no such store. Without `any_op`, only a bias and casts may follow the product, as on the cube."""

    def takes(op: Op) -> bool:
        return any_op or op.definition not in (prim.map_, precise_map, prim.select, prim.reduce) or _is_bias(op)

    streamer = _Streamer(kernel, known, height, takes)
    result = streamer.function(kernel)
    return result if streamer.has_streamed else None
