"""Gives a kernel's tiles their memory, as late and as seldom as it can.

A tile never changes, but its memory may: so a buffer is written only while no live tile refers to it, and before
each write to a tensor, every live tile that was loaded as a view of those bytes moves to a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from pypto_core import Block, Box, DataType, Op, Shape, Value

from .loops import Loop, LoopCall, Reduction, suits_vectors
from .plan import Plan, tiles_in
from .scratch import Buffer, Scratch
from .spelling import numbers, width
from .statements import StatementEmitter
from .tiles import Formula, Number, Stored, Tile, Uniform, byte_size, dense_strides, parts_of, stored_parts

MOST_FUSED_PARTS = 64


class TileStorage(StatementEmitter):
    def __init__(self, body: Block, symbol: str, site_of: Callable[[Op], int]) -> None:
        super().__init__(site_of)
        self.symbol = symbol
        self.plan = Plan(body)
        self.scratch = Scratch()
        self.tiles: dict[Value, Tile] = {}
        self.loops: dict[str, str] = {}
        """The name of each loop function, by its definition."""
        self._wanted: dict[Value, Buffer] = {}
        self._finishes: list[tuple[int, Buffer]] = []
        self._loop_calls: dict[int, LoopCall] = {}
        self._homes: dict[Value, Stored] = {}
        self._loop_starts: dict[Op, int] = {}

    # Buffers

    def use(self, buffers: Iterable[Buffer]) -> None:
        """Keep these buffers' bytes theirs up to the next line."""
        for buffer in buffers:
            self.scratch.use(buffer, len(self.lines))

    def finish_products(self, buffers: Iterable[Buffer]) -> None:
        """Leaves a line for each: a later part of an enclosing loop may be what puts a product off."""
        for buffer in sorted(buffers, key=lambda buffer: buffer.name):
            if not buffer.is_view:
                self.use([buffer])
                self._finishes.append((len(self.lines), buffer))
                self.line("")

    def prepare(self, *tiles: Tile) -> None:
        """Call this just before the line that reads or writes these tiles."""
        buffers = frozenset().union(*(tile.buffers for tile in tiles))
        self.use(buffers)
        self.finish_products(buffers)
        self.use(buffers)

    def finished_lines(self) -> list[str]:
        lines = list(self.lines)
        for index, buffer in self._finishes:
            if buffer.awaits_products:
                lines[index] += f"pt_finish(&{buffer.name}_product, scratch + work);"
        # Of the loops over a tensor's tile, the one with the most to compute is best placed to fetch the next tile.
        by_work = sorted(self._loop_calls.values(), key=lambda call: call.work)
        fetchers = {tile.buffer: call for call in by_work for tile in call.streams}
        for index, call in self._loop_calls.items():
            next_tiles = {
                tile: self.foresee(tile, call.lead(tile)) for tile in call.streams if fetchers[tile.buffer] is call
            }
            loop = Loop(call, self.address, next_tiles)
            lines[index] += f"{self.loops.setdefault(loop.definition, f'{self.symbol}_loop{len(self.loops)}')}("
            lines[index] += f"{loop.arguments});"
        return [line for line in lines if line.strip()]

    @staticmethod
    def address(tile: Stored) -> str:
        return (f"{tile.buffer.view}->data" if tile.buffer.is_view else f"scratch + {tile.buffer.name}") + tile.offset

    def held_by(self, values: Iterable[Value]) -> set[Buffer]:
        return {buffer for value in values if value in self.tiles for buffer in self.tiles[value].buffers}

    def dense_in(self, buffer: Buffer, shape: Shape, dtype: DataType) -> Stored:
        return Stored(dtype, buffer, dense_strides(shape, width(dtype)))

    def new_tile(self, like: Value, buffer: Buffer | None = None) -> Stored:
        return self.dense_in(buffer or self.scratch.new(byte_size(like)), like.shape, like.dtype)

    def place_for(self, value: Value, busy: set[Buffer], source: Tile | None = None) -> Stored:
        """Where to make a tile, element by element from `source` if there is one: best over what it is made from."""
        dying = [part.buffer for part in stored_parts(source) if part.is_whole_buffer(value.shape)] if source else []
        for buffer in (self._wanted.get(value), *dying):
            if buffer and buffer not in busy and buffer.size == byte_size(value):
                target = self.new_tile(value, buffer)
                if source is None or _can_overwrite(source, target):
                    return target
        return self.new_tile(value)

    # Computing and copying

    def counts(self, box: Box, shape: Shape) -> list[Number]:
        return [
            max(0, min(count, size)) if isinstance(count, int) else f"pt_clamp({self.operand(count)}, {size})"
            for count, size in zip(box, shape, strict=True)
        ]

    def run_loop(
        self, source: Tile, shape: Shape, box: Box, target: Stored | None, reduction: Reduction | None = None
    ) -> None:
        self.prepare(source, target or source, reduction.target if reduction else source)
        self._loop_calls[len(self.lines)] = LoopCall(source, shape, self.counts(box, shape), target, reduction)
        self.line("")

    def foresee(self, tile: Stored, otherwise: Number = 0) -> str:
        """An expression for the bytes from a tensor's tile to the one that this place in the code will see next."""
        history = f"PT_HISTORY({self.scratch.new_history()})"
        return f"pt_foresee({history}, &{self.symbol}, {self.address(tile)}, {otherwise})"

    def write(self, source: Tile, shape: Shape, box: Box, target: Stored) -> None:
        if _is_same_place(source, target):
            return
        size = width(target.dtype)
        if isinstance(source, Uniform) and source.is_zero and box == shape and target.is_whole_buffer(shape):
            self.prepare(target)
            self.line(f"__builtin_memset({self.address(target)}, 0, {target.buffer.size});")
        elif isinstance(source, Stored) and is_plain(source, shape):
            self.prepare(source, target)
            places = ", ".join(f"{self.address(tile)}, {numbers(tile.strides)}" for tile in (target, source))
            self.line(f"{{ pt_copy({places}, {numbers(self.counts(box, shape))}, {len(shape)}, {size}); }}")
        else:
            self.run_loop(source, shape, box, target)

    def copy_of(self, value: Value) -> Stored:
        target = self.new_tile(value)
        self.write(self.tiles[value], value.shape, self.plan.needed(value), target)
        return target

    def stored(self, value: Value) -> Stored:
        tile = self.tiles[value]
        return tile if isinstance(tile, Stored) else self.copy_of(value)

    def dense(self, value: Value) -> Stored:
        tile = self.stored(value)
        return tile if tile.is_dense(value.shape) else self.copy_of(value)

    def for_loops(self, value: Value) -> Tile:
        tile = self.tiles[value]
        return self.copy_of(value) if isinstance(tile, Stored) and not suits_vectors(tile, value.shape) else tile

    def bind(self, op: Op, tile: Tile) -> None:
        """Make `tile` the op's result. A formula runs now, unless the loops that use it will run it."""
        value = op.result
        if isinstance(tile, Formula) and (value not in self.plan.fused or len(parts_of(tile)) > MOST_FUSED_PARTS):
            target = self.place_for(value, self.held_by(self.plan.live_after[op]), tile)
            self.write(tile, value.shape, self.plan.needed(value), target)
            tile = target
        self.tiles[value] = tile

    def to_update(self, op: Op, old: Value, inputs: Sequence[Tile]) -> Stored:
        """A buffer that holds `old`, and that the op may turn into its result while it reads `inputs`."""
        tile = self.tiles[old]
        busy = self.held_by(self.plan.live_after[op]).union(*(other.buffers for other in inputs))
        if isinstance(tile, Stored) and tile.is_whole_buffer(old.shape) and tile.buffer not in busy:
            return tile
        target = self.place_for(op.result, busy, tile)
        self.write(tile, old.shape, old.shape, target)
        return target

    def before_tensors_change(self, op: Op, byte_range: str = "") -> None:
        """Without a range, `low, high` in C, any tensor may change."""
        buffers = self.held_by(self.plan.live_after[op] | tiles_in(op.args.values()))
        self.finish_products(buffers)
        for buffer in sorted(buffers, key=lambda buffer: buffer.name):
            if buffer.is_view:
                self.use([buffer])
                self.line(f"pt_protect({buffer.view}, {byte_range});" if byte_range else f"pt_detach({buffer.view});")

    # Tiles that loops carry and branches yield. Each has one buffer, in which its regions try to make it.

    def open_results(self, op: Op) -> None:
        busy = self.held_by(self.plan.live_around[op])
        homes: dict[Value, Stored] = {}
        for result in op.results:
            if result.is_tile:
                free = (buffer for buffer in self._homes_for(result) if buffer and buffer not in busy)
                homes[result] = self.new_tile(result, next(free, None))
                busy.add(homes[result].buffer)
        moves = []
        for place, result in enumerate(op.results):
            initial = op["init_values"][place] if op.name != "op.if" else None
            if not result.is_tile:
                self.define(result, "" if initial is None else self.operand(initial))
            elif initial is not None:
                moves.append((result, homes[result], self.tiles[initial]))
        self._move_at_once(moves)
        self.use(home.buffer for home in homes.values())
        self.line("")
        self._homes.update(homes)
        self._loop_starts[op] = len(self.lines)

    def _homes_for(self, result: Value) -> Iterator[Buffer | None]:
        for origin in self._lineage(result):
            tile = self.tiles.get(origin)
            if isinstance(tile, Stored) and tile.is_whole_buffer(result.shape):
                yield tile.buffer
        yield self._wanted.get(result)

    def _lineage(self, value: Value) -> list[Value]:
        """The value and its origins, back to those that exist already."""
        found, pending = {value: None}, [value]
        while pending:
            if (latest := pending.pop()) not in self.tiles:
                unseen = [origin for origin in self.plan.origins.get(latest, ()) if origin not in found]
                found.update(dict.fromkeys(unseen))
                pending += unseen
        return list(found)

    def emit_region(self, op: Op, region: Block) -> None:
        carries = region.params[len(region.params) - len(op.results) :]
        for carry, result in zip(carries, op.results, strict=False):
            if result.is_tile:
                self.tiles[carry] = self._homes[result]
            else:
                self.names[carry] = self.names[result]
        yields = list(zip(op.results, region.results, strict=True))
        tile_yields = [(result, item) for result, item in yields if isinstance(item, Value) and item.is_tile]
        for result, item in tile_yields:
            self._wanted.update(dict.fromkeys(self._lineage(item), self._homes[result].buffer))
        self.emit_ops(region)
        self._move_at_once([(result, self._homes[result], self.tiles[item]) for result, item in tile_yields])
        others = [(result, item) for result, item in yields if not result.is_tile]
        self.assign([result for result, _ in others], [item for _, item in others])

    def emit(self, op: Op) -> None:
        super().emit(op)
        if op.regions:
            homes = {result: self._homes[result] for result in op.results if result.is_tile}
            self.tiles.update(homes)
            self.use(home.buffer for home in homes.values())
            if op.name != "op.if":
                self.scratch.close_loop(self._loop_starts[op], len(self.lines))

    def _move_at_once(self, moves: list[tuple[Value, Stored, Tile]]) -> None:
        pending = [move for move in moves if not _is_same_place(move[2], move[1])]
        while pending:
            for move in pending:
                value, target, source = move
                is_read_later = any(target.buffer in other[2].buffers for other in pending if other is not move)
                if not is_read_later and _can_overwrite(source, target):
                    self.write(source, value.shape, value.shape, target)
                    pending.remove(move)
                    break
            else:
                value, target, source = pending.pop(0)
                saved = self.new_tile(value)
                self.write(source, value.shape, value.shape, saved)
                pending.append((value, target, saved))


def is_plain(tile: Stored, shape: Shape) -> bool:
    """Whether it repeats no element along its rows, so that `pt_copy` is the way to move it."""
    return [stride for stride, n in zip(tile.strides, shape, strict=True) if n > 1][-1:] != [0]


def _is_same_place(source: Tile, target: Stored) -> bool:
    if not isinstance(source, Stored) or width(source.dtype) != width(target.dtype):
        return False
    return (source.buffer, source.offset, source.strides) == (target.buffer, target.offset, target.strides)


def _can_overwrite(source: Tile, target: Stored) -> bool:
    """Whether each element of the target is read, if at all, only for the element that replaces it."""
    return all(_is_same_place(part, target) for part in stored_parts(source) if target.buffer in part.buffers)
