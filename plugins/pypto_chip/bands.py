"""Cuts an instruction into bands of rows or strips of columns, where the instruction table says that it has too many.

This comes after buffers are shared, so that an instruction that worked in place still does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs

from pypto.ops.chips import Chip
from pypto_machine.code import Code, Instruction, Statement, TileRef, with_bodies
from pypto_machine.isa.headers import full_height_tiles
from pypto_machine.scalars import Expr, add, calc, clamp, mul, positive

from .writer import Writer, finished


def in_bands(code: Code, chip: Chip) -> Code:
    return tuple(new for statement in code for new in _statement(statement, chip))


def _statement(statement: Statement, chip: Chip) -> Iterator[Statement]:
    if not isinstance(statement, Instruction):
        yield with_bodies(statement, lambda body: in_bands(body, chip))
    elif heights := [rows for limit in statement.opcode.limits if limit.band and (rows := limit.band(statement, chip))]:
        yield from _cut(statement, min(heights), chip)
    elif widths := [n for limit in statement.opcode.limits if limit.strip and (n := limit.strip(statement, chip))]:
        yield from _in_strips(statement, min(widths), chip)
    else:
        yield statement


def _in_strips(instruction: Instruction, width: int, chip: Chip) -> Code:
    out, cols = Writer(chip), instruction.tiles[0].valid[1]

    def part(item: Any) -> Any:
        if not isinstance(item, TileRef):
            return item
        offset = add(item.offset, mul(left, item.dtype.get_byte()))
        return attrs.evolve(item, valid=(item.valid[0], calc("min", calc("sub", cols, left), width)), offset=offset)

    with out.loop("strip", cols, width) as left:
        sources = tuple(map(part, instruction.sources))
        out.fragment.append(attrs.evolve(instruction, target=part(instruction.target), sources=sources))
    return finished(out.fragment)


def _cut(instruction: Instruction, height: int, chip: Chip) -> Code:
    out, target = Writer(chip), instruction.tiles[0]
    if height == 1:
        with out.loop("row", target.valid[0]) as row:
            out.fragment.append(_band(instruction, row, 1, 1))
    else:
        for top in range(0, target.rows, height):
            rows = min(height, target.rows - top)
            valid = clamp(calc("sub", target.valid[0], top), rows)
            with out.when(positive(valid)):
                out.fragment.append(_band(instruction, top, rows, valid))
    return finished(out.fragment)


def _band(instruction: Instruction, top: Expr, rows: int, valid: Expr) -> Instruction:
    whole = full_height_tiles(instruction)

    def part(item: Any) -> Any:
        if not any(item is tile for tile in whole):
            return item
        offset = add(item.offset, mul(top, item.cols * item.dtype.get_byte()))
        return attrs.evolve(item, rows=rows, valid=(valid, item.valid[1]), offset=offset)

    target, sources, scratch = part(instruction.target), map(part, instruction.sources), part(instruction.scratch)
    return attrs.evolve(instruction, target=target, sources=tuple(sources), scratch=scratch)
