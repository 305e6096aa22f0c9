"""The rules that machine code obeys. `hazards` proves the rest: that its flags order its pipes."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.ops.chips import BLOCK_BYTES, FRACTAL, Chip
from pypto_core import Span, UnsupportedError

from .code import (
    PARTS,
    Assign,
    BlockBarrier,
    Code,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    MachineCodeError,
    TileRef,
    While,
    inputs,
    instructions,
    walk,
)
from .isa.limits import cast_advice
from .isa.opcodes import signature
from .scalars import Var
from .units import per_block, round_up


def refusals(instruction: Instruction, chip: Chip) -> Iterator[UnsupportedError]:
    """What the chip lacks for an instruction, where that is for the program's author to mend."""
    opcode, span = instruction.opcode, instruction.span
    for limit in opcode.limits:
        if limit.fix and (problem := limit.problem(instruction, chip)):
            yield UnsupportedError(problem, span, fix=limit.fix, code="no-instruction")
    typed = [item for item in (*instruction.sources, instruction.target) if isinstance(item, TileRef | GlobalRef)]
    allowed = opcode.dtypes[chip.instruction_set]
    if typed and (dtype := typed[opcode.typed_operand].dtype) not in allowed:
        cause = f"{chip.name} has no instruction for this: {opcode.name} does not take {dtype}"
        yield UnsupportedError(cause, span, fix=cast_advice(allowed), code="no-instruction")


def verify(kernel: Kernel, chip: Chip) -> None:
    """Each instruction fits its row of the table and stays within its buffers, and each variable read has a value."""
    for statement in walk(kernel.code):
        if isinstance(statement, Instruction):
            for problem in _problems(statement, kernel, chip):
                raise MachineCodeError(f"{statement.name} {problem}", statement.span)
        elif isinstance(statement, BlockBarrier) and not 0 <= statement.tensor < len(kernel.tensors):
            raise MachineCodeError("a barrier counts in a tensor that the kernel lacks", kernel.span)
    for write in writes_beside_tiles(kernel):
        raise MachineCodeError("write goes through the scalar unit's cache, to memory that gets tiles too", write.span)
    for instruction in _not_only_stores(kernel):
        raise MachineCodeError(f"{instruction.name} uses memory that is said to be written once", instruction.span)
    for part in PARTS:
        _verify_variables(getattr(kernel, part), set(kernel.inputs), kernel.span)


def _not_only_stores(kernel: Kernel) -> Iterator[Instruction]:
    """What uses the memory of a tensor that is written once, other than by a store into that very tensor."""
    once = {tensor.memory: n for n, tensor in enumerate(kernel.tensors) if tensor.is_written_once}
    for instruction in instructions(kernel.code) if once else ():
        is_plain_store = instruction.name == "TSTORE" and not instruction.mode
        used = [item.tensor for item in (instruction.target, *instruction.sources) if isinstance(item, GlobalRef)]
        for n in (n for n in used if kernel.tensors[n].memory in once):
            if not is_plain_store or n != once[kernel.tensors[n].memory]:
                yield instruction


def writes_beside_tiles(kernel: Kernel) -> list[Instruction]:
    """The scalar writes into memory that the kernel, or another rank, stores tiles in. Either may undo the other."""
    stores = [
        (instruction, kernel.tensors[instruction.target.tensor].memory)
        for instruction in instructions(kernel.code)
        if isinstance(instruction.target, GlobalRef)
    ]
    with_tiles = {memory for instruction, memory in stores if instruction.tiles}
    with_tiles |= {tensor.memory for tensor in kernel.tensors if tensor.may_be_window}
    return [instruction for instruction, memory in stores if instruction.name == "write" and memory in with_tiles]


def verify_addresses(kernel: Kernel, chip: Chip) -> None:
    """Each buffer lies within its memory space, and starts on a block."""
    for instruction in instructions(kernel.code):
        for tile in instruction.tiles:
            buffer = tile.buffer
            if buffer.address < 0 or buffer.address + buffer.size > chip.capacity[buffer.space]:
                cause = f"{instruction.name} uses `{buffer.name}`, which does not lie within {buffer.space}"
                raise MachineCodeError(cause, instruction.span)
            if buffer.address % BLOCK_BYTES:
                cause = f"{instruction.name} uses `{buffer.name}` at an address that is no multiple of {BLOCK_BYTES}"
                raise MachineCodeError(cause, instruction.span)


def verify_cores(kernel: Kernel, chip: Chip) -> None:
    """All code is in the part of a core that can run it."""
    if kernel.body:
        raise MachineCodeError(f"`{kernel.name}` has code that is on no core", kernel.span)
    for part, core in (("cube", "aic"), ("vector", "aiv"), ("spare", "aiv")):
        for instruction in instructions(getattr(kernel, part)):
            if instruction.core not in (None, core):
                raise MachineCodeError(f"{instruction.name} cannot run in the {part} part", instruction.span)


def _problems(instruction: Instruction, kernel: Kernel, chip: Chip) -> Iterator[str]:
    opcode = instruction.opcode
    operands = signature(instruction.target, instruction.sources, instruction.scratch)
    if operands not in opcode.operands:
        yield f"cannot take the operands ({operands})"
        return
    if opcode.modes is not None and instruction.mode not in opcode.modes:
        yield f"has no mode {instruction.mode!r}"
    for refusal in refusals(instruction, chip):
        yield f"is not legal: {refusal.cause}"
    yield from filter(None, (limit.problem(instruction, chip) for limit in opcode.limits if not limit.fix))
    yield from filter(None, map(_tile_problem, instruction.tiles))
    for item in (instruction.target, *instruction.sources):
        if isinstance(item, GlobalRef) and not 0 <= item.tensor < len(kernel.tensors):
            yield "uses a tensor that the kernel lacks"


def _units(tile: TileRef) -> tuple[int, int]:
    """What its rows and its columns are multiples of."""
    if tile.buffer.space == "Acc":
        return FRACTAL, FRACTAL
    block = per_block(tile.dtype)
    return {"ND": (1, block), "DN": (block, 1), "NZ": (FRACTAL, block), "ZN": (block, FRACTAL)}[tile.layout]


def _tile_problem(tile: TileRef) -> str:
    """Only what is static is checked here. The planned run checks the rest."""
    buffer = tile.buffer
    offset = tile.offset if isinstance(tile.offset, int) else 0
    if offset % BLOCK_BYTES:
        return f"uses `{buffer.name}` at an address that is no multiple of {BLOCK_BYTES}"
    row_unit, col_unit = _units(tile)
    if tile.rows % row_unit or tile.cols % col_unit:
        return f"uses `{buffer.name}` as {tile.rows} by {tile.cols}, which is no whole number of blocks"
    rows, cols = (n if isinstance(n, int) else 1 for n in tile.valid)
    elements = (rows - 1) * tile.cols + cols if tile.layout == "ND" else tile.rows * tile.cols
    end = round_up(offset + elements * tile.dtype.get_byte(), BLOCK_BYTES)
    if rows > tile.rows or cols > tile.cols or end > buffer.size:
        return f"reaches outside `{buffer.name}`"
    return ""


def _verify_variables(code: Code, assigned: set[Var], span: Span | None) -> None:
    """Some earlier statement assigns each variable that is read. Paths are not told apart."""
    for statement in code:
        if isinstance(statement, While):
            _verify_variables(statement.test, assigned, span)
        elif isinstance(statement, Instruction):
            span = statement.span
        for variable in inputs(statement):
            if variable not in assigned:
                raise MachineCodeError(f"`{variable.name}` is read before it has a value", span)
        if isinstance(statement, Assign | Instruction) and isinstance(statement.target, Var):
            assigned.add(statement.target)
        elif isinstance(statement, If):
            _verify_variables((*statement.then, *statement.otherwise), assigned, span)
        elif isinstance(statement, Loop):
            assigned.add(statement.index)
            _verify_variables(statement.body, assigned, span)
        elif isinstance(statement, While):
            _verify_variables(statement.body, assigned, span)
