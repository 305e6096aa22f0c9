"""Under `pl.split`, each vector lane takes half the rows of the tiles that cross from or to the cube.

What is computed from those tiles, or into them, is halved too. A lane keeps its rows at the start of each buffer. So a
halved buffer has one layout: rows, or a column with one number for each row, which may be seen as a row too.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import attrs

from pypto_machine.code import Buffer, Code, GlobalRef, Instruction, Kernel, Statement, TileRef, instructions
from pypto_machine.scalars import Expr, add, calc, clamp, facts, mul
from pypto_machine.units import per_block, round_up

ByLane = dict[Statement, tuple[Code, Code]]
"""What each lane runs in place of a statement."""


class _NeedsAllRowsError(Exception):
    """An instruction uses a halved tile in another way than row by row."""


class _Layout(NamedTuple):
    """How a halved buffer holds one row."""

    is_column: bool
    row_bytes: int


def _is_whole_buffer(tile: TileRef) -> bool:
    return tile.valid == (1, tile.cols) and tile.cols * tile.dtype.get_byte() == tile.buffer.size


def _ignores_layout(instruction: Instruction) -> bool:
    """Whether it fills or copies a whole buffer."""
    return instruction.name in ("TEXPANDS", "TMOV") and all(map(_is_whole_buffer, instruction.tiles))


def _by_row(instruction: Instruction) -> list[TileRef]:
    """The operands that have something for each row. A single row beside taller tiles serves all their rows."""
    tiles = [tile for tile in instruction.tiles if tile is not instruction.scratch]
    return [tile for tile in tiles if tile.rows > 1] or tiles


def _row_axis(tile: TileRef) -> int:
    return 1 if tile.rows == 1 else 0


class _Halving:
    """Finds what to halve, where the tiles that cross have `height` rows."""

    def __init__(self, code: Code, height: int) -> None:
        self._height, self._half = height, height // 2
        self._layouts: dict[Buffer, _Layout] = {}
        self._pending: list[Buffer] = []
        self._users: dict[Buffer, list[Instruction]] = {}
        self.halved: dict[Instruction, None] = {}
        for instruction in instructions(code):
            for tile in instruction.tiles:
                self._users.setdefault(tile.buffer, []).append(instruction)

    def spread_from(self, transfer: Instruction) -> None:
        self._halve(transfer)
        while self._pending:
            buffer = self._pending.pop()
            for instruction in self._users[buffer]:
                if _ignores_layout(instruction):
                    for tile in instruction.tiles:
                        self._note(tile.buffer, self._layouts[buffer])
                elif any(tile.buffer is buffer and tile not in _by_row(instruction) for tile in instruction.tiles):
                    raise _NeedsAllRowsError
                else:
                    self._halve(instruction)

    def _note(self, buffer: Buffer, layout: _Layout) -> None:
        if buffer not in self._layouts:
            self._pending.append(buffer)
        if self._layouts.setdefault(buffer, layout) != layout:
            raise _NeedsAllRowsError

    def _halve(self, instruction: Instruction) -> None:
        tiles, is_transfer = _by_row(instruction), instruction.opcode.may_be_empty
        count, *others = {tile.valid[_row_axis(tile)] for tile in tiles}
        has_one_count = not others and (is_transfer or isinstance(count, int))
        has_whole_target = isinstance(instruction.target, TileRef) and instruction.target not in tiles
        if not instruction.opcode.goes_by_rows or not has_one_count or has_whole_target:
            raise _NeedsAllRowsError
        self.halved[instruction] = None
        for tile in tiles:
            self._note(tile.buffer, self._layout(tile))

    def _layout(self, tile: TileRef) -> _Layout:
        size, is_column = tile.dtype.get_byte(), tile.layout == "DN" or tile.rows == 1
        layout = _Layout(is_column, size if is_column else tile.cols * size)
        rows = min(facts(tile.valid[_row_axis(tile)]).high, tile.cols if tile.rows == 1 else tile.rows)
        if rows > self._height or not isinstance(tile.offset, int) or tile.offset >= layout.row_bytes:
            raise _NeedsAllRowsError
        return layout

    def of_lane(self, instruction: Instruction, lane: int) -> Code:
        tiles = _by_row(instruction)
        axis, first = _row_axis(tiles[0]), lane * self._half
        count: Expr = clamp(calc("sub", tiles[0].valid[axis], first), self._half)

        def part(item: Any) -> Any:
            if isinstance(item, GlobalRef):
                return attrs.evolve(item, offset=add(item.offset, mul(first, 1 if axis else item.pitch)))
            is_scratch_by_row = item is instruction.scratch and item is not None and item.rows == tiles[-1].rows > 1
            if not is_scratch_by_row and not any(item is tile for tile in tiles):
                return item
            if item.rows == 1:
                return item.cut(1, count)
            rows = min(item.rows, round_up(self._half, per_block(item.dtype)) if item.layout == "DN" else self._half)
            return attrs.evolve(item, rows=rows, valid=(count, item.valid[1]))

        if count == 0:
            return ()
        target, sources, scratch = part(instruction.target), map(part, instruction.sources), part(instruction.scratch)
        return (attrs.evolve(instruction, target=target, sources=tuple(sources), scratch=scratch),)


def halved(kernel: Kernel, code: Code) -> ByLane:
    """The halves of each instruction that is halved. None is, if any of them needs all rows."""

    def crosses(instruction: Instruction) -> bool:
        places = (item for item in (instruction.target, *instruction.sources) if isinstance(item, GlobalRef))
        return any(kernel.tensors[place.tensor].memory is None for place in places)

    transfers = [each for each in instructions(code) if each.core == "aiv" and crosses(each)]
    heights = {transfer.tiles[0].rows for transfer in transfers}
    if len(heights) != 1 or min(heights) % 2:
        return {}
    halving = _Halving(code, *heights)
    try:
        for transfer in transfers:
            halving.spread_from(transfer)
    except _NeedsAllRowsError:
        return {}
    return {each: (halving.of_lane(each, 0), halving.of_lane(each, 1)) for each in halving.halved}
