"""How each instruction is written in C++. What PTO-ISA lacks is in the Ascend backend's `cpp_support`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import attrs

from pypto_core import DataType

from ..code import GlobalRef, Instruction, Operand, TileRef
from ..scalars import mul
from ..units import per_block


class Speller(Protocol):
    """The C++ function that an instruction is written into. It names the operands."""

    def operand(self, item: Operand | None) -> str:
        """A tile object, a scalar expression, or a pointer and a pitch."""

    def tile(self, tile: TileRef, pad: str = "") -> str:
        """A tile object, with this `PadValue`."""

    def tile_type(self, tile: TileRef) -> str:
        """The type of a tile object."""

    def element_type(self, dtype: DataType) -> str:
        """The type of an element."""

    def pointer(self, place: GlobalRef) -> str:
        """The address of the first element."""

    def is_written(self, place: GlobalRef) -> bool:
        """Whether that memory can change while the kernel runs."""

    def message(self, instruction: Instruction) -> str:
        """A string literal of the instruction's line and mode."""

    def declare(self, line: str) -> None:
        """Put a declaration right before the instruction."""


Spelling = Callable[[Speller, Instruction], str]
"""Gives one statement, without its semicolon."""


def _call(name: str, args: Sequence[str]) -> str:
    return f"{name}({', '.join(args)})"


def _types(tiles: Sequence[str]) -> str:
    return ", ".join(f"decltype({tile})" for tile in tiles)


def _operands(cpp: Speller, instruction: Instruction) -> list[str]:
    items = (instruction.target, *instruction.sources, instruction.scratch)
    return [cpp.operand(item) for item in items if item is not None]


def _element_type(cpp: Speller, instruction: Instruction) -> str:
    return cpp.element_type(instruction.tiles[0].dtype)


def _tiles_and_elements(cpp: Speller, instruction: Instruction) -> list[str]:
    """The operands, with each scalar as an element of the target."""
    items, element = (instruction.target, *instruction.sources), _element_type(cpp, instruction)
    return [
        cpp.operand(item) if isinstance(item, TileRef) else f"narrow<{element}>({cpp.operand(item)})" for item in items
    ]


def _global(item: Operand | None) -> GlobalRef:
    assert isinstance(item, GlobalRef)
    return item


def plain(cpp: Speller, instruction: Instruction) -> str:
    """Its name, then its target, its sources and its scratch tile."""
    return _call(instruction.name, _operands(cpp, instruction))


def fixed(text: str) -> Spelling:
    """For an instruction without operands."""
    return lambda cpp, instruction: text


def elementwise(algorithm: str = "") -> Spelling:
    """`algorithm` is the enum by which it is asked for high precision."""

    def spelling(cpp: Speller, instruction: Instruction) -> str:
        precision = f"<{algorithm}::HIGH_PRECISION>" if instruction.mode else ""
        return _call(instruction.name + precision, _tiles_and_elements(cpp, instruction))

    return spelling


def move(cpp: Speller, instruction: Instruction) -> str:
    """A5's TMOV does not compile for 64-bit elements, so each of those goes as two words."""

    def in_words(tile: TileRef) -> TileRef:
        rows, cols = tile.valid
        return attrs.evolve(tile, dtype=DataType.INT32, cols=2 * tile.cols, valid=(rows, mul(cols, 2)))

    return _call("TMOV", [cpp.tile(in_words(tile) if tile.dtype.bits == 64 else tile) for tile in instruction.tiles])


def reduce_rows(cpp: Speller, instruction: Instruction) -> str:
    """The simulator asks that the source's type have as many rows as the column, whose type is padded to a block."""
    column, source, scratch = instruction.tiles
    return _call(
        instruction.name, [cpp.tile(tile) for tile in (column, attrs.evolve(source, rows=column.rows), scratch)]
    )


def count_up(cpp: Speller, instruction: Instruction) -> str:
    tile, start = _tiles_and_elements(cpp, instruction)
    return f"TCI<{_types([tile])}, {_element_type(cpp, instruction)}, 0>({tile}, {start})"


def convert(cpp: Speller, instruction: Instruction) -> str:
    target, source = (tile.dtype for tile in instruction.tiles[:2])
    may_overflow = target.is_float == source.is_float and target.bits <= source.bits
    name = "convert_with_scratch" if instruction.scratch else "convert_unsaturated" if may_overflow else "TCVT"
    return _call(name, [*_operands(cpp, instruction), f"RoundMode::CAST_{instruction.mode.upper()}"])


def compare(cpp: Speller, instruction: Instruction) -> str:
    return _call("TCMP", [*_operands(cpp, instruction), f"CmpMode::{instruction.mode}"])


def pad(cpp: Speller, instruction: Instruction) -> str:
    target, source = instruction.tiles
    return _call(instruction.name, [cpp.tile(target, instruction.mode), cpp.tile(source)])


def gather_by_pattern(cpp: Speller, instruction: Instruction) -> str:
    tiles = _operands(cpp, instruction)
    return _call(f"TGATHER<{_types(tiles)}, MaskPattern::{instruction.mode}>", tiles)


def sort(cpp: Speller, instruction: Instruction) -> str:
    return _call("sort_halves" if instruction.tiles[0].dtype.bits == 16 else "TSORT32", _operands(cpp, instruction))


def merge_lists(cpp: Speller, instruction: Instruction) -> str:
    target, *lists, scratch = _operands(cpp, instruction)
    cpp.declare("MrgSortExecutedNumList taken;")
    return _call(f"TMRGSORT<{_types([target, scratch, *lists])}, false>", [target, "taken", scratch, *lists])


def _ends_within_block(tile: TileRef) -> bool:
    cols = tile.valid[1]
    return tile.buffer.space == "Vec" and not (isinstance(cols, int) and cols % per_block(tile.dtype) == 0)


def load(cpp: Speller, instruction: Instruction) -> str:
    """A load writes whole blocks, so the rest of the last one is padded."""
    (target,), (source,) = instruction.tiles, instruction.sources
    return _call("load", [cpp.tile(target, "Zero" if _ends_within_block(target) else ""), cpp.operand(source)])


def load_into(cpp: Speller, instruction: Instruction) -> str:
    (target,) = instruction.tiles
    args = [f"{target.buffer.address:#x}", *map(cpp.operand, instruction.sources)]
    return _call(f"load_into<{cpp.tile_type(target)}>", args)


def store(cpp: Speller, instruction: Instruction) -> str:
    return _call("store<AtomicType::AtomicAdd>" if instruction.mode else "store", _operands(cpp, instruction))


def get(cpp: Speller, instruction: Instruction) -> str:
    variable, tile, index = _operands(cpp, instruction)
    return f"{variable} = widen({tile}.GetValue({index}))"


def set_(cpp: Speller, instruction: Instruction) -> str:
    tile, index, value = _operands(cpp, instruction)
    return f"{tile}.SetValue({index}, narrow<{_element_type(cpp, instruction)}>({value}))"


def read(cpp: Speller, instruction: Instruction) -> str:
    variable, place = cpp.operand(instruction.target), _global(instruction.sources[0])
    if cpp.is_written(place):
        return f"{variable} = read_fresh({cpp.pointer(place)})"
    return f"{variable} = widen(*({cpp.pointer(place)}))"


def write(cpp: Speller, instruction: Instruction) -> str:
    return _call("write", [cpp.pointer(_global(instruction.target)), cpp.operand(instruction.sources[0])])


def require(cpp: Speller, instruction: Instruction) -> str:
    return _call("require", [cpp.operand(instruction.sources[0]), cpp.message(instruction)])


def invalidate_line(cpp: Speller, instruction: Instruction) -> str:
    return _call("dcci", [cpp.pointer(_global(instruction.sources[0])), "cache_line_t::SINGLE_CACHE_LINE"])
