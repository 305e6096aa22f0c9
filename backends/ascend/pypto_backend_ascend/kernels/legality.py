"""The instruction table, and the proof that each instruction's dtypes, layouts and addresses are legal on a chip."""

from __future__ import annotations

from typing import NamedTuple

from pypto.ops.chips import BLOCK_BYTES, FRACTAL, Chip, dtypes
from pypto_core import DataType, UnsupportedError
from pypto_machine.code import Instruction, Kernel, Region, Tile, instructions
from pypto_machine.isa import MAX_MATMUL_EXTENT, MAX_TRANSFER_ROWS
from pypto_machine.units import per_block, round_up

from .hazards import ProofError


class Form(NamedTuple):
    operands: tuple[str, ...]
    """The ways to give it tiles, each as the kinds of its target and sources. See `_kind`."""
    a2a3: frozenset[DataType]
    a5: frozenset[DataType]


def _forms(names: str, operands: str, a2a3: str, more_on_a5: str = "") -> dict[str, Form]:
    form = Form(tuple(operands.split(" | ")), dtypes(a2a3), dtypes(f"{a2a3} {more_on_a5}"))
    return dict.fromkeys(names.split(), form)


_FLOATS = "FP16 FP32"
_NUMBERS = f"{_FLOATS} INT16 INT32"
_WORDS = f"{_NUMBERS} BF16 UINT16 UINT32"
_BYTES = "INT8 UINT8 BOOL"
_LONGS = "INT64 UINT64 INDEX"
_FP8 = "FP8E4M3FN FP8E5M2"
_INTEGERS = "INT16 UINT16 INT32 UINT32"
_STORED = f"{_WORDS} {_BYTES} {_LONGS}"
_UNARY, _BINARY = "Vec Vec", "Vec Vec Vec"

TABLE: dict[str, Form] = {
    **_forms("TADD TSUB TMAX TMIN", _BINARY, _NUMBERS, f"{_WORDS} {_BYTES} {_LONGS}"),
    **_forms("TADDS TSUBS TMAXS TMINS", _UNARY, _NUMBERS, f"{_WORDS} {_BYTES} {_LONGS}"),
    **_forms("TMUL", _BINARY, _NUMBERS, f"{_WORDS} {_LONGS}"),
    **_forms("TMULS TNEG", _UNARY, _NUMBERS, "BF16 UINT16 UINT32"),
    # A2/A3 takes integers in TDIVS and TREM too, but rounds them to floats on the way.
    **_forms("TDIV", _BINARY, _FLOATS, f"{_INTEGERS} {_LONGS}"),
    **_forms("TDIVS", _UNARY, _FLOATS, f"{_INTEGERS} {_LONGS}"),
    **_forms("TAND TOR TXOR TSHL TSHR", _BINARY, f"{_INTEGERS} {_BYTES}"),
    **_forms("TSHLS TSHRS", _UNARY, _INTEGERS, _BYTES),
    **_forms("TNOT", _UNARY, "INT16 UINT16", f"{_INTEGERS} {_BYTES}"),
    **_forms("TREM", _BINARY, "FP32", f"FP16 {_INTEGERS}"),
    **_forms("TFMOD", _BINARY, "FP32", f"FP16 {_INTEGERS}"),
    **_forms("TABS", _UNARY, _FLOATS, "INT8 INT16 INT32"),
    **_forms("TSQRT TEXP TLOG", _UNARY, _FLOATS),
    **_forms(
        "TROWEXPANDADD TROWEXPANDSUB TROWEXPANDMUL TROWEXPANDMAX TROWEXPANDMIN", "Vec Vec Column", _NUMBERS, _WORDS
    ),
    **_forms("TCOLEXPANDADD TCOLEXPANDSUB TCOLEXPANDMUL TCOLEXPANDMAX TCOLEXPANDMIN", _BINARY, _NUMBERS, _WORDS),
    **_forms("TROWEXPANDDIV", "Vec Vec Column", _FLOATS, _WORDS),
    **_forms("TCOLEXPANDDIV", _BINARY, _FLOATS, _WORDS),
    **_forms("TROWEXPAND", "Vec Column", f"{_WORDS} {_BYTES}"),
    **_forms("TCOLEXPAND TTRANS", _UNARY, f"{_WORDS} {_BYTES}"),
    **_forms("TROWSUM TROWPROD TROWMAX TROWMIN", "Column Vec", _NUMBERS),
    **_forms("TCOLSUM TCOLPROD TCOLMAX TCOLMIN", _UNARY, _NUMBERS, f"{_WORDS} {_BYTES}"),
    **_forms("TROWARGMAX TROWARGMIN", "Column Vec", _FLOATS),
    **_forms("TCOLARGMAX TCOLARGMIN", _UNARY, _FLOATS),
    **_forms("TCMP", _BINARY, f"{_FLOATS} INT32", f"{_WORDS} {_BYTES}"),
    **_forms("TSEL", "Vec Vec Vec Vec", _WORDS, _BYTES),
    **_forms("TCVT TMOV", _UNARY, _STORED, _FP8),
    **_forms("TEXPANDS", "Vec | Mat", f"{_WORDS} {_BYTES}", _LONGS),
    **_forms("TCI", "Vec", _INTEGERS),
    **_forms("TFILLPAD_INPLACE", _UNARY, _WORDS),
    **_forms("TGATHER", f"{_UNARY} | {_BINARY} | Vec Vec Vec Vec", _WORDS),
    **_forms("TSORT32", _BINARY, _FLOATS),
    **_forms("TMRGSORT", " | ".join(" ".join(["Vec"] * n) for n in range(2, 6)), _FLOATS),
    **_forms("TLOAD load_into", "Vec | Mat", _STORED, _FP8),
    **_forms("TSTORE", "Vec | Acc", _STORED, _FP8),
    **_forms("TEXTRACT", "Left Mat | Left MatT | Right Mat | Right MatT", f"{_FLOATS} BF16 INT8", _FP8),
    **_forms("TMATMUL TMATMUL_ACC", "Acc Left Right | Acc Acc Left Right", f"{_FLOATS} BF16 INT8", _FP8),
    **_forms("TINSERT", "Mat Acc", "FP32"),
    **_forms("get set", "Vec", _STORED),
    **_forms("copy_elements", _UNARY, _STORED, _FP8),
    **_forms("read write require", "", _STORED),
}
_ATOMIC = dtypes("FP16 BF16 FP32 INT8 INT16 INT32")
_OUT_OF_ACC = {DataType.FP32: dtypes("FP32 FP16 BF16"), DataType.INT32: dtypes("INT32")}
_KINDS = {
    ("Vec", "ND"): "Vec",
    ("Vec", "DN"): "Column",
    ("Mat", "NZ"): "Mat",
    ("Mat", "ZN"): "MatT",
    ("Left", "NZ"): "Left",
    ("Right", "ZN"): "Right",
    ("Acc", "NZ"): "Acc",
}


def kind(tile: Tile) -> str:
    """A memory space with a layout that it can hold. Each is also a C++ template."""
    return _KINDS.get((tile.buffer.space, tile.layout), f"{tile.layout} in {tile.buffer.space}")


def check(kernel: Kernel, chip: Chip) -> None:
    for instruction in instructions((*kernel.cube, *kernel.vector, *kernel.spare)):
        _check_dtypes(instruction, chip)
        problems = [_layout_problem(instruction), *(_place_problem(tile, chip) for tile in instruction.tiles)]
        for problem in filter(None, problems):
            raise ProofError(f"{instruction.name} {problem}", instruction.span)


def _working_dtype(instruction: Instruction) -> DataType | None:
    typed = [item.dtype for item in (*instruction.sources, instruction.target) if isinstance(item, Tile | Region)]
    return typed[instruction.name in ("TSEL", "TMATMUL_ACC")] if typed else None


def _check_dtypes(instruction: Instruction, chip: Chip) -> None:
    name, target, dtype = instruction.name, instruction.target, _working_dtype(instruction)
    allowed: frozenset[DataType] = getattr(TABLE[name], chip.instruction_set)
    if name == "TSTORE" and instruction.mode and isinstance(target, Region):
        name, dtype, allowed = "an atomic TSTORE", target.dtype, _ATOMIC
    if dtype is not None and dtype not in allowed:
        raise UnsupportedError(
            f"{chip.name} has no instruction for this: {name} does not take {dtype}",
            instruction.span,
            fix=f"convert with pl.cast to one of {', '.join(sorted(map(str, allowed - {DataType.INDEX})))}",
            code="no-instruction",
        )
    rows = instruction.tiles[0].rows if instruction.name in ("TLOAD", "TSTORE") else 0
    if rows > MAX_TRANSFER_ROWS and instruction.tiles[0].buffer.space == "Vec":
        cause = f"this moves {rows} rows, and one {instruction.name} takes at most {MAX_TRANSFER_ROWS}"
        raise UnsupportedError(cause, instruction.span, fix="loop over smaller tiles", code="no-instruction")
    if name == "TCVT" and isinstance(target, Tile) and dtype and target.dtype not in chip.conversions.get(dtype, ()):
        raise ProofError(f"TCVT cannot make {target.dtype} of {dtype}", instruction.span)


def _layout_problem(instruction: Instruction) -> str:
    name, target = instruction.name, instruction.target
    tiles = [item for item in (target, *instruction.sources) if isinstance(item, Tile)]
    if (given := " ".join(map(kind, tiles))) not in TABLE[name].operands:
        return f"cannot take the tiles ({given})"
    if name.startswith("TMATMUL"):
        acc, *_, left, right = tiles
        if (left.rows, left.cols, right.cols) != (acc.rows, right.rows, acc.cols) or left.dtype is not right.dtype:
            return "has operands that do not match"
        if max(left.rows, left.cols, right.cols) > MAX_MATMUL_EXTENT:
            return f"has an extent above {MAX_MATMUL_EXTENT}"
    if name == "TMOV" and len({(tile.rows, tile.cols) for tile in tiles}) > 1:
        return "has tiles of two shapes"
    if name == "TEXTRACT":
        part, whole = tiles
        unit = max(FRACTAL, per_block(part.dtype))
        for start, n, size in zip(
            instruction.sources[1:], (part.rows, part.cols), (whole.rows, whole.cols), strict=True
        ):
            if isinstance(start, int) and (start % unit or start + n > size):
                return "starts off a fractal, or ends outside its source"
    leaves_acc = name in ("TSTORE", "TINSERT") and kind(tiles[-1]) == "Acc"
    if leaves_acc and isinstance(target, Tile | Region) and target.dtype not in _OUT_OF_ACC[tiles[-1].dtype]:
        return f"cannot make {target.dtype} of an accumulator"
    return ""


def _place_problem(tile: Tile, chip: Chip) -> str:
    buffer, size, block = tile.buffer, tile.dtype.get_byte(), per_block(tile.dtype)
    if buffer.address < 0 or buffer.address + buffer.size > chip.capacity[buffer.space]:
        return f"uses `{buffer.name}`, which does not lie within {buffer.space}"
    offset = tile.offset if isinstance(tile.offset, int) else 0
    if (buffer.address + offset) % BLOCK_BYTES:
        return f"uses `{buffer.name}` at an address that is no multiple of {BLOCK_BYTES}"
    units = {"ND": (1, block), "DN": (block, 1), "NZ": (FRACTAL, block), "ZN": (block, FRACTAL)}[tile.layout]
    if tile.rows % units[0] or tile.cols % (FRACTAL if buffer.space == "Acc" else units[1]):
        return f"uses `{buffer.name}` as {tile.rows} by {tile.cols}, which is no whole number of blocks"
    rows, cols = (n if isinstance(n, int) else 1 for n in tile.valid)
    reach = ((rows - 1) * tile.cols + cols if tile.layout == "ND" else tile.rows * tile.cols) * size
    if rows > tile.rows or cols > tile.cols or round_up(offset + reach, BLOCK_BYTES) > buffer.size:
        return f"reaches outside `{buffer.name}`"
    return ""
