"""Coalescing: tiles share a buffer where one takes another's place."""

from __future__ import annotations

from typing import NamedTuple

from pypto.ops.chips import Chip
from pypto_core import DataType, Span
from pypto_machine.code import Begin, Buffer, Code, Instruction, Statement, TileRef, walk, with_bodies
from pypto_machine.isa import table

from .liveness import BufferLiveness, buffers_of, members
from .renaming import renamed


class Usage(NamedTuple):
    """How many bytes of one memory space a kernel needs at each instruction, and at its peak, which is at `span`."""

    space: str
    capacity: int
    peak: int
    timeline: list[tuple[Span | None, int]]
    at_peak: list[Buffer]
    span: Span | None


class NoCopy(Exception):
    """A tile is needed both before and after an update, in a space that has no instruction to copy it."""


def _may_overwrite(instruction: Instruction, source: TileRef) -> bool:
    """Whether each element of the result depends only on the same element of this source."""
    target = instruction.target
    if not instruction.opcode.in_place:
        return False
    assert isinstance(target, TileRef)
    return _geometry(source) == _geometry(target) and target.offset == 0


def _geometry(tile: TileRef) -> tuple[object, ...]:
    return tile.rows, tile.cols, tile.valid, tile.layout, tile.offset, tile.dtype.get_byte(), tile.buffer.size


def interference_of(code: Code, live: BufferLiveness, *, in_place: bool) -> list[int]:
    """For each buffer, those that it may not overlap. With `in_place`, a result may be exactly its dying source."""
    interference = [0] * len(live.buffers)
    for statement in walk(code):
        if isinstance(statement, Begin) and statement.source:
            interference[live.number[statement.buffer]] |= live.after[statement] & ~live.bits([statement.source])
        elif isinstance(statement, Instruction):
            sources = [item for item in statement.sources if isinstance(item, TileRef)]
            held = live.bits(t.buffer for t in sources if not (in_place and _may_overwrite(statement, t)))
            written = [item.buffer for item in (statement.target, statement.scratch) if isinstance(item, TileRef)]
            for buffer in written:
                interference[live.number[buffer]] |= live.after[statement] | held | live.bits(written)
    for n, bits in enumerate(interference):
        for other in members(bits):
            interference[other] |= 1 << n
    return interference


class Sharing:
    """Merges each copy with its source where it can, and then each elementwise result with an operand."""

    def __init__(self, code: Code) -> None:
        self._code = code = BufferLiveness(code).pruned(code)
        self._live = live = BufferLiveness(code)
        self._interference = interference_of(code, live, in_place=True)
        self._leader = list(range(len(live.buffers)))
        self._group = [1 << n for n in self._leader]
        statements = list(walk(code))
        for statement in reversed(statements):
            if isinstance(statement, Begin) and statement.source:
                self._merge(statement.source, statement.buffer)
        for statement in statements:
            if isinstance(statement, Instruction) and isinstance(statement.target, TileRef):
                for source in statement.sources:
                    if not (isinstance(source, TileRef) and _may_overwrite(statement, source)):
                        continue
                    if self._merge(source.buffer, statement.target.buffer):
                        break

    def _find(self, buffer: Buffer) -> int:
        n = self._live.number[buffer]
        while self._leader[n] != n:
            n = self._leader[n]
        return n

    def _merge(self, a: Buffer, b: Buffer) -> bool:
        first, second = sorted((self._find(a), self._find(b)))
        if first != second:
            if self._interference[first] & self._group[second]:
                return False
            self._leader[second] = first
            self._interference[first] |= self._interference[second]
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
                raise NoCopy
            words = statement.buffer.size // 4
            target, source = (TileRef(buffer, DataType.INT32, 1, words, (1, words)) for buffer in buffers_of(statement))
            made += [Begin(statement.buffer), table.instruction("TMOV", target, (source,), statement.span)]
    return tuple(made)
