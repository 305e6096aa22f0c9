"""Where PTO-ISA's device headers go wrong without a word: counts that overflow, scratch sizes and dense fast paths.

Each was read in those headers, and the A2/A3 ones were seen with `PYPTO_ASCEND_RUN=device-headers`.
"""

from __future__ import annotations

from collections.abc import Callable

from pypto.ops.chips import BLOCK_BYTES, FRACTAL, Chip
from pypto_core import DataType

from ..code import Instruction, TileRef
from ..scalars import facts
from ..units import per_block, round_up
from .opcodes import Limit

REPEAT_BYTES = 256
"""What the vector unit works on at once."""
MAX_REPEATS = 255
MAX_REPEAT_STRIDE = 255 * BLOCK_BYTES
MAX_PADDED_ROWS = 2 * MAX_REPEATS
MAX_TRANSPOSED_SIDE = 2016
"""Under 256 blocks of the widest element, in whole blocks of the narrowest."""
MAX_MERGED_RECORDS = 4095
_RECORD_BYTES = 8
_SORTED_AT_ONCE = 32
_LONGS_IN_A_REGISTER = REPEAT_BYTES // 8
_EXACT_IN_FP16 = 2048


def _is_a2a3(chip: Chip) -> bool:
    return chip.instruction_set == "a2a3"


def _pitch_bytes(tile: TileRef) -> int:
    return tile.cols * tile.dtype.get_byte()


def _is_dense(tile: TileRef) -> bool:
    return tile.valid[1] == tile.cols


def full_height_tiles(instruction: Instruction) -> list[TileRef]:
    """The operands that have a row for each row of the target."""
    return [tile for tile in instruction.tiles if tile.layout == "ND" and tile.rows == instruction.tiles[0].rows]


def _has_wide_pitch(instruction: Instruction) -> bool:
    return any(_pitch_bytes(tile) > MAX_REPEAT_STRIDE for tile in full_height_tiles(instruction))


def _in_bands(max_rows: Callable[[Instruction], int | None]) -> Limit:
    """A limit of A2/A3 on how many rows one instruction takes. `max_rows` gives None where there is none."""

    def band(instruction: Instruction, chip: Chip) -> int | None:
        rows = max_rows(instruction) if _is_a2a3(chip) else None
        return rows if rows and rows < instruction.tiles[0].rows else None

    def problem(instruction: Instruction, chip: Chip) -> str:
        rows = band(instruction, chip)
        return f"has {instruction.tiles[0].rows} rows, and takes at most {rows} of these" if rows else ""

    return Limit(problem, band=band)


def _rows_of_elementwise(instruction: Instruction) -> int | None:
    """Unless all its tiles are dense, a row is a repeat, or a row's repeats are counted in 8 bits."""
    is_one_run = all(map(_is_dense, instruction.tiles))
    return 1 if _has_wide_pitch(instruction) and not is_one_run else None


def _rows_with_a_row(instruction: Instruction) -> int | None:
    """If the target is dense, a row is a repeat."""
    if not _is_dense(instruction.tiles[0]):
        return None
    return 1 if _has_wide_pitch(instruction) else MAX_REPEATS


def _rows_of_fill(instruction: Instruction) -> int | None:
    """It takes any tile of a fixed extent for dense."""
    (tile,) = instruction.tiles
    return 1 if all(isinstance(n, int) for n in tile.valid) and not _is_dense(tile) else None


def transpose_scratch(source: TileRef) -> tuple[int, int]:
    """The whole result goes through it, padded to the squares that are transposed."""
    block = per_block(source.dtype)
    return round_up(int(facts(source.valid[1]).high), block), round_up(source.rows, max(FRACTAL, block))


def _scratch_holds(instruction: Instruction, shape: tuple[int, int]) -> str:
    assert instruction.scratch
    rows, cols = shape
    is_short = instruction.scratch.rows * instruction.scratch.cols < rows * cols
    return f"needs a scratch tile of {rows} by {cols}" if is_short else ""


def can_transpose(chip: Chip, target: TileRef, source: TileRef) -> bool:
    """A5 scatters the elements of a wide source and gathers those of a tall one. Narrow ones have 16-bit numbers."""
    if _is_a2a3(chip):
        return max(facts(n).high for n in source.valid) <= MAX_TRANSPOSED_SIDE
    indexed = target if source.rows < source.cols else source
    return source.dtype.get_byte() == 4 or indexed.rows * indexed.cols <= 1 << 16


def _transposed(instruction: Instruction, chip: Chip) -> str:
    target, source, _ = instruction.tiles
    if not can_transpose(chip, target, source):
        return "has more elements than it can count"
    return _scratch_holds(instruction, transpose_scratch(source))


def _strip_of_longs(instruction: Instruction, chip: Chip) -> int | None:
    """On 64-bit elements, A5's stop after the first registers of a row, or else run over its end."""
    target = instruction.tiles[0]
    is_wide = target.dtype.bits == 64 and min(facts(target.valid[1]).high, target.cols) > _LONGS_IN_A_REGISTER
    return _LONGS_IN_A_REGISTER if is_wide and not _is_a2a3(chip) else None


def _columns_of_longs(instruction: Instruction, chip: Chip) -> str:
    return f"has more than {width} columns of 64 bits" if (width := _strip_of_longs(instruction, chip)) else ""


def _sorted_blocks(instruction: Instruction, chip: Chip) -> str:
    """It sorts 255 blocks at a time and then the rest, which it takes to be empty if that is 255 too."""
    cols = instruction.tiles[1].valid[1]
    if isinstance(cols, int) and cols > MAX_REPEATS * _SORTED_AT_ONCE and cols % (MAX_REPEATS * _SORTED_AT_ONCE) == 0:
        return f"{chip.name} leaves the end of a row of exactly {cols} values unsorted"
    return ""


def _padded_rows(instruction: Instruction, chip: Chip) -> str:
    is_tall = _is_a2a3(chip) and instruction.tiles[0].rows > MAX_PADDED_ROWS
    return f"has more than {MAX_PADDED_ROWS} rows" if is_tall else ""


def has_rounding(source: DataType, target: DataType, mode: str) -> bool:
    """Whether one TCVT rounds that way. For a mode that it lacks, it takes another."""
    if mode == "odd":
        return (source, target) == (DataType.FP32, DataType.FP16)
    is_always_even = (source, target) == (DataType.INT32, DataType.FP16) or (target.is_float and target.bits == 8)
    return mode in ("none", "rint") or not is_always_even


def _rounding(instruction: Instruction, chip: Chip) -> str:
    target, source, *_ = instruction.tiles
    if has_rounding(source.dtype, target.dtype, instruction.mode):
        return ""
    return f"{chip.name} has no instruction for this: it cannot round {source.dtype} to {target.dtype} in that mode"


def needs_one_pitch(chip: Chip, target: TileRef) -> bool:
    """Whether an op with a broadcast column reads its source at the pitch of this target."""
    return not _is_a2a3(chip) and target.rows > 1 and _is_dense(target) and _pitch_bytes(target) < REPEAT_BYTES


def _pitch_with_a_column(instruction: Instruction, chip: Chip) -> str:
    target, source, _ = instruction.tiles
    return "has tiles of two pitches" if needs_one_pitch(chip, target) and source.cols != target.cols else ""


def _compared_pitch(instruction: Instruction, chip: Chip) -> str:
    _, a, b = instruction.tiles
    return "has sources of two pitches" if not _is_a2a3(chip) and a.cols != b.cols else ""


def _dense_target(instruction: Instruction, chip: Chip) -> str:
    return "" if _is_dense(instruction.tiles[0]) else "has a target with gaps between its rows"


def _row_numbers(instruction: Instruction, chip: Chip) -> str:
    source = instruction.tiles[1]
    if _is_a2a3(chip) and source.dtype is DataType.FP16 and source.rows > _EXACT_IN_FP16 + 1:
        return f"{chip.name} counts the rows of an FP16 tile in FP16, which is exact only up to {_EXACT_IN_FP16}"
    return ""


def _list_lengths(instruction: Instruction, chip: Chip) -> str:
    lists = [item for item in instruction.sources if isinstance(item, TileRef)]
    records = max(min(facts(tile.valid[1]).high, tile.cols) * tile.dtype.get_byte() // _RECORD_BYTES for tile in lists)
    if records > MAX_MERGED_RECORDS:
        return f"this merges a list of {records} records, and the chip takes at most {MAX_MERGED_RECORDS}"
    return ""


ELEMENTWISE_ROWS = _in_bands(_rows_of_elementwise)
ROWS_WITH_A_ROW = _in_bands(_rows_with_a_row)
FILLED_ROWS = _in_bands(_rows_of_fill)
COLUMNS_OF_LONGS = Limit(_columns_of_longs, strip=_strip_of_longs)
TRANSPOSED = Limit(_transposed)
SORTED_BLOCKS = Limit(_sorted_blocks, fix="sort it in two halves")
PADDED_ROWS = Limit(_padded_rows)
ROUNDING = Limit(_rounding, fix='round in mode "rint"')
PITCH_WITH_A_COLUMN = Limit(_pitch_with_a_column)
COMPARED_PITCH = Limit(_compared_pitch)
DENSE_TARGET = Limit(_dense_target)
ROW_NUMBERS = Limit(_row_numbers, fix="loop over tiles with fewer rows")
LIST_LENGTHS = Limit(_list_lengths)
