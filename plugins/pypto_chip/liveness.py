"""Which buffers hold something that will be read, at each statement. A set of buffers is an integer's bits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pypto_machine.code import Begin, Buffer, Code, If, Instruction, Loop, Statement, TileRef, While, walk, with_bodies


def buffers_of(statement: Statement) -> list[Buffer]:
    if isinstance(statement, Begin):
        return [statement.buffer, *filter(None, [statement.source])]
    return [tile.buffer for tile in statement.tiles] if isinstance(statement, Instruction) else []


def members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class BufferLiveness:
    """The liveness of machine code. A write is never taken to be whole: only `Begin` ends what a buffer held."""

    def __init__(self, code: Code) -> None:
        self.buffers = list(dict.fromkeys(buffer for statement in walk(code) for buffer in buffers_of(statement)))
        self.number = {buffer: n for n, buffer in enumerate(self.buffers)}
        self.after: dict[Statement, int] = {}
        self.before: dict[Statement, int] = {}
        self._through(code, 0)

    def bits(self, buffers: Iterable[Buffer]) -> int:
        return sum({1 << self.number[buffer] for buffer in buffers})

    def is_dead(self, statement: Statement) -> bool:
        if isinstance(statement, Instruction) and isinstance(statement.target, TileRef):
            return not self.after[statement] >> self.number[statement.target.buffer] & 1
        return isinstance(statement, Begin) and not self.after[statement] >> self.number[statement.buffer] & 1

    def pruned(self, code: Code) -> Code:
        return tuple(with_bodies(statement, self.pruned) for statement in code if not self.is_dead(statement))

    def _through(self, code: Code, live: int) -> int:
        for statement in reversed(code):
            self.after[statement] = live
            live = self.before[statement] = self._before(statement, live)
        return live

    def _before(self, statement: Statement, live: int) -> int:
        if self.is_dead(statement):
            return live
        if isinstance(statement, Begin):
            return live & ~self.bits([statement.buffer]) | self.bits(buffers_of(statement)[1:])
        if isinstance(statement, If):
            return self._through(statement.then, live) | self._through(statement.otherwise, live)
        if isinstance(statement, Loop | While):
            test = statement.test if isinstance(statement, While) else ()
            head = self.before.get(statement, 0) | self._through(test, live)
            while True:  # until another iteration adds nothing
                wider = head | self._through(test, live | self._through(statement.body, head))
                if wider == head:
                    break
                head = wider
            return head
        return live | self.bits(buffers_of(statement))
