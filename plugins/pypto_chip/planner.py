"""The memory planner: tiles share a buffer where one takes another's place, and addresses where they never meet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from pypto.ops.chips import BLOCK_BYTES, Chip
from pypto_core import DataType, Span
from pypto_machine.code import Begin, Buffer, Code, Instruction, Statement, Tile, walk, with_bodies

from .liveness import Liveness, buffers_of, members

_ELEMENTWISE = ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN")
# On A2/A3, TDIVS may put its scalar into the result before it reads the tile.
_IN_PLACE = {f"T{fn}{form}" for fn in _ELEMENTWISE for form in ("", "S")} - {"TDIVS"}
_IN_PLACE |= {f"T{line}EXPAND{fn}" for fn in _ELEMENTWISE for line in ("ROW", "COL")}
_IN_PLACE |= {"TNEG", "TABS", "TSQRT", "TEXP", "TLOG", "TCVT"}
_ALIGNMENT = {"Vec": BLOCK_BYTES, "Acc": 1024}
_FRACTAL_BYTES = 512


class Usage(NamedTuple):
    space: str
    capacity: int
    peak: int
    timeline: list[tuple[Span | None, int]]
    at_peak: list[Buffer]
    span: Span | None


class NoCopy(Exception):
    """A tile is needed both before and after an update, in a space that has no instruction to copy it."""

    def __init__(self, begin: Begin) -> None:
        self.begin = begin


def _may_overwrite(instruction: Instruction, source: Tile) -> bool:
    """Whether each element of the result depends only on the same element of this source."""
    target = instruction.target
    if instruction.name not in _IN_PLACE or instruction.scratch:
        return False
    assert isinstance(target, Tile)
    return _geometry(source) == _geometry(target) and target.offset == 0


def _geometry(tile: Tile) -> tuple[object, ...]:
    return tile.rows, tile.cols, tile.valid, tile.layout, tile.offset, tile.dtype.get_byte(), tile.buffer.size


def conflicts(code: Code, live: Liveness, *, in_place: bool) -> list[int]:
    """For each buffer, those that it may not overlap. With `in_place`, a result may be exactly its dying source."""
    rivals = [0] * len(live.buffers)
    for statement in walk(code):
        if isinstance(statement, Begin) and statement.source:
            rivals[live.number[statement.buffer]] |= live.after[statement] & ~live.bits([statement.source])
        elif isinstance(statement, Instruction):
            sources = [item for item in statement.sources if isinstance(item, Tile)]
            held = live.bits(t.buffer for t in sources if not (in_place and _may_overwrite(statement, t)))
            written = [item.buffer for item in (statement.target, statement.scratch) if isinstance(item, Tile)]
            for buffer in written:
                rivals[live.number[buffer]] |= live.after[statement] | held | live.bits(written)
    for n, bits in enumerate(rivals):
        for other in members(bits):
            rivals[other] |= 1 << n
    return rivals


def renamed(code: Code, names: Mapping[Buffer, Buffer]) -> Code:
    def operand(item: Any) -> Any:
        return (
            attrs.evolve(item, buffer=names[item.buffer]) if isinstance(item, Tile) and item.buffer in names else item
        )

    def statement(old: Statement) -> Statement:
        if isinstance(old, Instruction):
            sources = tuple(map(operand, old.sources))
            return attrs.evolve(old, target=operand(old.target), sources=sources, scratch=operand(old.scratch))
        if isinstance(old, Begin):
            return Begin(names.get(old.buffer, old.buffer), old.source and names.get(old.source, old.source), old.span)
        return with_bodies(old, lambda body: renamed(body, names))

    return tuple(map(statement, code))


class Sharing:
    """Merges each copy with its source where it can, and then each elementwise result with an operand."""

    def __init__(self, code: Code) -> None:
        self._code = code = Liveness(code).pruned(code)
        self._live = live = Liveness(code)
        self._rivals = conflicts(code, live, in_place=True)
        self._leader = list(range(len(live.buffers)))
        self._group = [1 << n for n in self._leader]
        statements = list(walk(code))
        for statement in reversed(statements):
            if isinstance(statement, Begin) and statement.source:
                self._merge(statement.source, statement.buffer)
        for statement in statements:
            if isinstance(statement, Instruction) and isinstance(statement.target, Tile):
                for source in statement.sources:
                    is_candidate = isinstance(source, Tile) and _may_overwrite(statement, source)
                    if is_candidate and self._merge(source.buffer, statement.target.buffer):  # type: ignore[union-attr]
                        break

    def _find(self, buffer: Buffer) -> int:
        n = self._live.number[buffer]
        while self._leader[n] != n:
            n = self._leader[n]
        return n

    def _merge(self, a: Buffer, b: Buffer) -> bool:
        first, second = sorted((self._find(a), self._find(b)))
        if first != second:
            if self._rivals[first] & self._group[second]:
                return False
            self._leader[second] = first
            self._rivals[first] |= self._rivals[second]
            self._group[first] |= self._group[second]
        return True

    def code(self) -> Code:
        """With a buffer for each group, and an instruction for each copy that is left."""
        buffers = self._live.buffers
        names = {buffer: buffers[self._find(buffer)] for buffer in buffers}
        return _copies_made(renamed(self._without_false_ends(self._code), names))

    def _without_false_ends(self, code: Code) -> Code:
        """A result that overwrites its operand begins while that operand is still needed."""

        def is_false(statement: Statement) -> bool:
            if not isinstance(statement, Begin) or statement.source:
                return False
            return bool(self._live.before[statement] & self._group[self._find(statement.buffer)])

        return tuple(with_bodies(s, self._without_false_ends) for s in code if not is_false(s))

    def usage(self, chip: Chip) -> list[Usage]:
        """The least that any choice of addresses needs."""
        buffers, found = self._live.buffers, dict[str, Usage]()
        for statement in walk(self._code):
            if not isinstance(statement, Instruction):
                continue
            held = [*buffers_of(statement)[::-1], *(buffers[n] for n in members(self._live.before[statement]))]
            for space in {tile.buffer.space for tile in statement.tiles}:
                groups: dict[int, Buffer] = {}
                for buffer in held:
                    if buffer.space == space:
                        groups.setdefault(self._find(buffer), buffer)
                total = sum(buffer.size for buffer in groups.values())
                usage = found.setdefault(space, Usage(space, chip.capacity[space], 0, [], [], None))
                usage.timeline.append((statement.span, total))
                if total > usage.peak:
                    largest_first = sorted(groups.values(), key=lambda buffer: -buffer.size)
                    found[space] = usage._replace(peak=total, at_peak=largest_first, span=statement.span)
        return [found[space] for space in chip.capacity if space in found]


def _copies_made(code: Code) -> Code:
    made: list[Statement] = []
    for statement in code:
        if not isinstance(statement, Begin) or statement.source is None:
            made.append(with_bodies(statement, _copies_made))
        elif statement.source is not statement.buffer:
            if statement.buffer.space != "Vec":
                raise NoCopy(statement)
            words = statement.buffer.size // 4
            target, source = (Tile(buffer, DataType.INT32, 1, words, (1, words)) for buffer in buffers_of(statement))
            made += [Begin(statement.buffer), Instruction("TMOV", target, (source,), statement.span)]
    return tuple(made)


def place(code: Code, chip: Chip, apart: Iterable[tuple[Buffer, Iterable[Buffer]]] = ()) -> dict[str, int]:
    """Give every buffer an address. Returns how much each space takes, which may be more than it has."""
    live = Liveness(code)
    rivals = conflicts(code, live, in_place=False)
    for buffer, others in apart:
        for other in others:
            rivals[live.number[buffer]] |= 1 << live.number[other]
            rivals[live.number[other]] |= 1 << live.number[buffer]
    orders: list[Callable[[Buffer], Any]] = [
        lambda buffer: -buffer.size,
        lambda buffer: -sum(live.buffers[n].size for n in members(rivals[live.number[buffer]])),
        lambda buffer: live.number[buffer],
        lambda buffer: -rivals[live.number[buffer]].bit_count() * buffer.size,
    ]
    taken = {}
    for space, capacity in chip.capacity.items():
        buffers = [buffer for buffer in live.buffers if buffer.space == space]
        for order in orders:
            taken[space] = _first_fit(sorted(buffers, key=order), rivals, live, _ALIGNMENT.get(space, _FRACTAL_BYTES))
            if taken[space] <= capacity:
                break
    return taken


def _first_fit(buffers: list[Buffer], rivals: list[int], live: Liveness, alignment: int) -> int:
    placed = 0
    for buffer in buffers:
        address = 0
        near = (live.buffers[n] for n in members(rivals[live.number[buffer]] & placed))
        for start, end in sorted((other.address, other.address + other.size) for other in near):
            if address + buffer.size <= start:
                break
            address = max(address, -(-end // alignment) * alignment)
        buffer.address = address
        placed |= 1 << live.number[buffer]
    return max((buffer.address + buffer.size for buffer in buffers), default=0)
